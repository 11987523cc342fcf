"""Searches a session's log and its files, by words and, with an embedding model, by meaning."""

from corral.search.service import Hit, LogSearch

__all__ = ["Hit", "LogSearch"]

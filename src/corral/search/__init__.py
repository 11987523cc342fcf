"""Finds events in a session's log, by their words and, with an embedding model, by their meaning."""

from corral.search.service import Hit, LogSearch

__all__ = ["Hit", "LogSearch"]

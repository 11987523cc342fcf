"""Runs the jobs that the store says are due."""

from corral.dispatch.embedded import Dispatcher

__all__ = ["Dispatcher"]

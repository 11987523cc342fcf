"""Turns a thread's log into what its model sees. Nothing here does I/O or reads a clock."""

from corral.context.projection import View, project
from corral.context.transcript import Transcript

__all__ = ["Transcript", "View", "project"]

"""The saving of a session's files."""

from typing import Literal

from corral.domain.events.base import Event


class Checkpointed(Event):
    type: Literal["corral.checkpoint"] = "corral.checkpoint"
    covers: int
    """The last sequence number whose effects on the files it includes. 0 for the files that a session starts with."""
    changes: int
    """How many files and folders differ from the checkpoint before."""
    inexact: list[str]
    """The first of the paths that cannot be restored exactly."""
    error: str | None = None
    """Why nothing was saved."""

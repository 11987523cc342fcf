"""The ways in which a sandbox fails."""

from corral.domain.errors import Misconfigured


class CannotStart(Misconfigured):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"The sandbox cannot start. {cause} {remedy}".strip())
        self.cause, self.remedy = cause, remedy


class NotPulled(CannotStart):
    """The engine lacks an image that the server would pull."""


class NoLayers(CannotStart):
    """The back end cannot merge a bind with the system's folders."""


class Lost(Exception):
    """The guest is gone, or can no longer be believed. The message completes "The sandbox ..."."""

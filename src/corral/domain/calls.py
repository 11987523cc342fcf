"""What the brain needs to know about a tool in order to schedule its calls and to recover them."""

from enum import StrEnum

from pydantic import Field

from corral.domain.wire import Wire


class Recovery(StrEnum):
    """What becomes of a call whose brain died before the result was logged."""

    TRANSACTIONAL = "transactional"
    """Its effect commits with its result, so it has not happened: run it."""
    REPEATABLE = "repeatable"
    """It has no effect: run it again."""
    JOURNALLED = "journalled"
    """Its hand remembers calls by id: ask the one that it was bound to."""
    ONCE = "once"
    """Nobody can say: report that the outcome is unknown."""
    CLIENT = "client"
    """The client runs it: keep waiting."""


class Conduct(Wire):
    recovery: Recovery
    lane: str | None = None
    """Calls in one lane share state, such as a sandbox's files. Calls in different lanes, or in none, overlap."""
    writes: bool = False
    """Within a lane, a call that writes runs alone and in the model's order. Those that only read overlap."""
    worker: str | None = Field(default=None, exclude_if=lambda worker: worker is None)
    """For a client's call: the self-hosted environment whose worker is shown it."""

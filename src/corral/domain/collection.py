"""The contract of a context policy: a pure function from a `ContextLoad` to a `ContextPlan`."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ResultLoad:
    """A tool result that can be replaced by a stub."""

    event_id: str
    tokens: int
    """What masking it would free."""
    is_error: bool
    superseded: bool
    """The same call was made again later, or the file that it read has been written since."""


@dataclass(frozen=True, slots=True)
class StepLoad:
    """One reply of the model with its results. A step stays or goes whole."""

    tokens: int
    results: Sequence[ResultLoad]


@dataclass(frozen=True, slots=True)
class ContextLoad:
    """A view that has outgrown its budget."""

    budget: int
    tokens: int
    steps: Sequence[StepLoad]
    """Oldest first."""

    def newest_within(self, tokens: float) -> int:
        """How many of the newest steps fit in this many tokens. The very newest always counts."""
        count = 0
        for step in reversed(self.steps):
            tokens -= step.tokens
            if tokens < 0 and count:
                break
            count += 1
        return count


@dataclass(frozen=True, slots=True)
class ContextPlan:
    """Whatever it says, Corral keeps the pins, the goal state and the task, and cuts until the view fits."""

    mask: Sequence[str] = ()
    """Results to replace by stubs. If that is not enough, the policy is asked again. With these, nothing is cut."""
    keep_steps: int = 1
    """All steps but this many of the newest leave the view."""
    summarise: bool = False
    """In their place goes a summary by the summary model."""
    digest: bool = False
    """In their place go the files, commands and failures, listed by code."""
    retrieve: bool = False
    """Now and after each later message, the log is searched for what bears on the task."""

"""What has to happen before there is a view. The loop meets a need, logs the answer and projects again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from corral.context import tokens
from corral.context.units import Unit
from corral.domain.events import Event
from corral.domain.events.context import Appended


@dataclass(frozen=True, slots=True)
class Log:
    """A decision that needed nothing from outside."""

    events: Sequence[Event]


@dataclass(frozen=True, slots=True)
class Cut:
    """Units that are about to leave the view, and what is to take their place."""

    through: str | None
    units: Sequence[Unit]
    kept: Sequence[str]
    room: int
    """The tokens that their replacement may have."""
    reason: str
    summarise: bool = True
    digest: bool = True
    retrieve: bool = False
    instructions: str | None = None
    request_id: str | None = None


@dataclass(frozen=True, slots=True)
class Search:
    query: str
    in_view: frozenset[str]
    room: int

    def answer(self, hits: Sequence[tuple[str, str]]) -> Appended:
        """Takes event ids with their passages, best first."""
        lines = [f"[{event_id}] {passage}" for event_id, passage in hits if event_id not in self.in_view]
        found = tokens.head("\n".join(lines), self.room - 40)
        text = f"<from_the_log>\nEarlier events that may matter now:\n{found}\n</from_the_log>" if found else ""
        return Appended(kind="retrieved", text=text)


@dataclass(frozen=True, slots=True)
class Halt:
    """The turn cannot go on."""

    error: Literal["compaction_limit_reached_error", "tool_use_limit_reached_error"]
    message: str


Need = Log | Cut | Search | Halt

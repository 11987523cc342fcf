"""Decisions about what the model sees. The log keeps everything, so forgetting is an event too."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from corral.domain.events.base import Event
from corral.domain.events.model import Spending
from corral.domain.goal import GoalState
from corral.domain.resources.common import Id
from corral.domain.wire import Wire

Words = Annotated[str, StringConstraints(max_length=1_000_000, pattern=r"\S")]


class PinParams(Wire):
    text: Words
    supersedes: Id | None = None
    """A pin that this one replaces, or any event in the conversation that it corrects."""


class Pinned(PinParams, Event):
    type: Literal["corral.pinned"] = "corral.pinned"
    is_objective: bool = False
    """A work order's. It ends at a handoff or at the next order, each of which has a goal of its own."""


class ExclusionParams(Wire):
    event_ids: Annotated[list[Id], Field(min_length=1, max_length=1000)]


class Excluded(ExclusionParams, Event):
    type: Literal["corral.excluded"] = "corral.excluded"


class Lifted(Event):
    type: Literal["corral.lifted"] = "corral.lifted"
    event_id: str
    """A pin or an exclusion."""


class CompactParams(Wire):
    instructions: Annotated[str, StringConstraints(max_length=10_000)] | None = None


class CompactionRequested(CompactParams, Event):
    type: Literal["corral.compaction_requested"] = "corral.compaction_requested"


class Cleared(Event):
    type: Literal["corral.cleared"] = "corral.cleared"


class Masked(Event):
    type: Literal["corral.context_masked"] = "corral.context_masked"
    event_ids: list[str]


class Compacted(Spending):
    """Everything up to `through`, but for pins and the messages in `kept`, gives way to `text`."""

    type: Literal["corral.context_compacted"] = "corral.context_compacted"
    through: str | None
    kept: list[str]
    text: str
    summary: str | None
    """The part of `text` that a model wrote. It stands in for the next summary, should that fail."""
    reason: str
    summary_fault: str | None = None
    retrieves: bool = False
    request_id: str | None = None
    """The `corral.compaction_requested` event that this answers."""


class ThreadCompacted(Event):
    type: Literal["agent.thread_context_compacted"] = "agent.thread_context_compacted"


class StateUpdated(Event):
    type: Literal["corral.state_updated"] = "corral.state_updated"
    state: GoalState


AppendedKind = Literal["recap", "retrieved", "loop_warning", "guide", "skills", "skill", "source", "memory"]


class Appended(Event):
    """Text that the harness adds to the end of the view, where it leaves the cached prefix alone."""

    type: Literal["corral.context_appended"] = "corral.context_appended"
    kind: AppendedKind
    text: str
    key: str | None = None
    """With a key it lasts through compactions. An earlier note with that key leaves at the next collection.

    A toolset may offer such a note before every request: it is logged only if it is news to the thread.
    """
    repeats: tuple[str, ...] = ()
    """A call and its result that show the same text. The note shows only once that result is cut, masked or gone."""


class BranchDropped(Event):
    """The model's own rewind. It takes effect when the step that asked for it ends."""

    type: Literal["corral.branch_dropped"] = "corral.branch_dropped"
    steps: int
    note: str


class QuestionAsked(Event):
    """Ends the turn once its open calls have results. The question itself is an `agent.message`."""

    type: Literal["corral.question_asked"] = "corral.question_asked"


class Resumed(Event):
    """The thread goes on from an earlier point, as if it had been idle there."""

    before_event_id: str | None
    ended_threads: list[str] = Field(default_factory=list)
    """Children that it knows of, and that had to end because they went on past that point."""


class Rewound(Resumed):
    type: Literal["corral.rewound"] = "corral.rewound"
    files: bool


class Forked(Resumed):
    type: Literal["corral.forked"] = "corral.forked"
    from_session_id: str


class HandedOff(Spending):
    """The first event of a session that takes over from another."""

    type: Literal["corral.handed_off"] = "corral.handed_off"
    from_session_id: str
    before_event_id: str | None
    goal: str
    text: str
    summary_fault: str | None = None

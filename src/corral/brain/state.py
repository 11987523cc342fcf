"""Where a thread stands, as a pure fold of its events. Kinds of event that are not named here change nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from corral.domain.calls import Conduct
from corral.domain.events import Event
from corral.domain.events.calls import CallBound, Permission, Result, Use
from corral.domain.events.context import Compacted, CompactionRequested, QuestionAsked, Resumed
from corral.domain.events.inputs import Confirmation, Interrupt, SystemMessage, UserMessage
from corral.domain.events.model import Failure, Notice, RequestEnd, RequestStart
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.events.session import (
    GateChecked,
    SessionError,
    ThreadIdle,
    ThreadRescheduled,
    ThreadRunning,
    ThreadTerminated,
)
from corral.domain.events.threads import MessageReceived, TurnEnded
from corral.domain.json import JsonObject
from corral.domain.resources.sessions import Refusal

Ending = Literal["end_turn", "asked", "interrupted", "retries_exhausted", "refusal"]
Wait = Literal["requires_action", "budget_reached", "delegated"]


@dataclass(frozen=True, slots=True)
class OpenCall:
    use: Use
    permission: Permission
    refusal: str | None
    bound: CallBound | None = None

    @property
    def id(self) -> str:
        return self.use.id

    @property
    def conduct(self) -> Conduct:
        return self.use.private.conduct


@dataclass(frozen=True, slots=True)
class OpenRequest:
    id: str
    epoch: int


@dataclass(frozen=True, slots=True)
class State:
    status: Literal["idle", "running", "rescheduling", "terminated"] = "idle"
    in_turn: bool = False
    waits_for: Wait | None = None
    """What it went idle for in mid-turn, until that may have changed."""
    owed: bool = False
    """The model has yet to answer something."""
    addressed: bool = False
    """That includes a message, and not only results."""
    halted: bool = False
    """It was interrupted, and no child's report may set it going again."""
    request: OpenRequest | None = None
    calls: tuple[OpenCall, ...] = ()
    failure: Failure | None = None
    """Why the last request failed, until that has been reported."""
    failures: int = 0
    pause: float = 0
    cut_offs: int = 0
    """Replies in a row that ran into the token limit."""
    ending: Ending | None = None
    """Set once the turn has to end, whatever is owed."""
    error: str | None = None
    """What ended it, if an error did."""
    refusal: Refusal | None = None
    gates_passed: frozenset[str] = frozenset()
    memos: Mapping[str, JsonObject] = field(default_factory=dict)
    compaction: CompactionRequested | None = None

    def call(self, call_id: str | None) -> OpenCall | None:
        return next((call for call in self.calls if call.id == call_id), None)

    def ignores(self, event: Event) -> bool:
        """Whether it is a report that goes into the context, and waits there for the next turn."""
        return self.halted and isinstance(event, MessageReceived) and event.from_agent_name is not None


def fold(state: State, event: Event) -> State:
    match event:
        case MessageReceived() if state.ignores(event):
            return state
        case UserMessage() | SystemMessage() | OutcomeDefined() | MessageReceived():
            return replace(state, owed=True, addressed=True, halted=False, ending=None, gates_passed=frozenset())
        case Notice():
            return replace(state, owed=True, gates_passed=frozenset())
        case RequestStart():
            return replace(state, request=OpenRequest(event.id, event.private.epoch), owed=False)
        case RequestEnd(is_error=True):
            return replace(state, request=None, owed=True, failure=event.private.failure, failures=state.failures + 1)
        case RequestEnd():
            return _replied(state, event)
        case Use():
            return replace(
                state, calls=(*state.calls, OpenCall(event, event.evaluated_permission, event.private.refusal))
            )
        case CallBound() if call := state.call(event.tool_use_id):
            return _changed(state, replace(call, bound=event))
        case Confirmation() if (call := state.call(event.tool_use_id)) and call.permission == "ask":
            refusal = " ".join(filter(None, ["The user denied this call, so it did not run.", event.deny_message]))
            return replace(_changed(state, replace(call, permission=event.result, refusal=refusal)), waits_for=None)
        case Result() if call := state.call(event.refers_to):
            return _closed(state, call, event)
        case Interrupt() if state.in_turn:
            return replace(state, ending="interrupted", halted=True, failure=None, gates_passed=frozenset())
        case Interrupt():
            return replace(state, halted=True)
        case SessionError() if event.private.ends_turn:
            return replace(state, ending="retries_exhausted", error=event.error.message, failure=None, failures=0)
        case GateChecked():
            return replace(state, gates_passed=state.gates_passed | {event.gate})
        case ThreadRunning():
            return replace(state, status="running", in_turn=True, waits_for=None, gates_passed=frozenset())
        case ThreadRescheduled():
            return replace(state, status="rescheduling", failure=None, pause=event.private.seconds)
        case ThreadIdle() if event.ends_turn:
            return State(memos=state.memos, compaction=state.compaction, halted=state.halted)
        case ThreadIdle():
            reason = event.stop_reason.type
            return replace(state, status="idle", waits_for=cast(Wait, "delegated" if event.private else reason))
        case ThreadTerminated():
            return State(status="terminated")
        case Resumed():
            return State(memos=state.memos)
        case QuestionAsked():
            return replace(state, ending=state.ending or "asked")
        case TurnEnded():
            return replace(state, ending=state.ending or "end_turn")
        case CompactionRequested():
            return replace(state, compaction=event)
        case Compacted(request_id=str()):
            return replace(state, compaction=None)
    return state


def _replied(state: State, end: RequestEnd) -> State:
    return replace(
        state,
        request=None,
        addressed=False,
        failures=0,
        cut_offs=state.cut_offs + 1 if end.private.cut_off else 0,
        ending="refusal" if end.private.refusal else None,
        refusal=end.private.refusal,
        gates_passed=frozenset(),
    )


def _changed(state: State, call: OpenCall) -> State:
    return replace(state, calls=tuple(call if each.id == call.id else each for each in state.calls))


def _closed(state: State, call: OpenCall, result: Result) -> State:
    lane = call.conduct.lane or ""
    memos = {**state.memos, lane: state.memos.get(lane, {}) | result.private} if result.private else state.memos
    calls = tuple(each for each in state.calls if each is not call)
    return replace(state, calls=calls, owed=True, waits_for=None, memos=memos)

"""What a brain knows besides the log, and the questions that both of its deciding halves ask."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from corral.brain.settings import Retries
from corral.brain.state import Ending, OpenCall, State
from corral.domain.calls import Recovery
from corral.domain.events import Event
from corral.domain.events.inputs import Interrupt, SystemMessage, UserMessage

Stop = Ending | Literal["requires_action"]


@dataclass(frozen=True, slots=True)
class Situation:
    thread_id: str
    agent_name: str
    epoch: int
    inbox: tuple[Event, ...] = ()
    fruitless_wakes: int = 0
    gates: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Each gate's name, and the stops before which it runs."""
    retries: Retries = field(default_factory=Retries)

    @property
    def interrupt(self) -> Interrupt | None:
        return next((event for event in self.inbox if isinstance(event, Interrupt)), None)


def is_message(event: Event) -> bool:
    return isinstance(event, UserMessage | SystemMessage)


def is_directive(event: Event) -> bool:
    """Input that starts no turn and answers no call: a pin, a request to compact, a feature's own event."""
    return not (is_message(event) or isinstance(event, Interrupt) or event.refers_to)


def needs_client(call: OpenCall) -> bool:
    return call.permission == "ask" or (call.permission == "allow" and call.conduct.recovery is Recovery.CLIENT)


def runnable(state: State) -> Iterator[OpenCall]:
    """The allowed calls that no earlier call in their lane holds up."""
    used: set[str | None] = set()
    written: set[str | None] = set()
    for call in state.calls:
        lane, writes = call.conduct.lane, call.conduct.writes
        free = lane is None or lane not in (used if writes else written)
        if free and call.permission == "allow" and not needs_client(call):
            yield call
        used.add(lane)
        if writes:
            written.add(lane)


def has_work(state: State) -> bool:
    """Whether some open call can move on without the client."""
    return any(call.permission == "deny" for call in state.calls) or any(True for _ in runnable(state))


def stop(state: State, now: Situation) -> Stop | None:
    """Why the thread is about to go idle, if it is."""
    if not state.in_turn or state.request or now.interrupt:
        return None
    if state.calls:
        untold = state.status != "idle" or state.answered
        return "requires_action" if untold and not has_work(state) else None
    if state.ending:
        return state.ending
    return None if state.owed or state.cut_offs or any(map(is_message, now.inbox)) else "end_turn"


def next_gate(state: State, now: Situation, reason: Stop) -> str | None:
    return next((name for name, stops in now.gates.items() if reason in stops and name not in state.gates_passed), None)

"""What a brain knows besides the log, and the questions that both of its deciding halves ask."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from corral.brain.settings import Retries
from corral.brain.state import Ending, OpenCall, State, Wait
from corral.domain.calls import Recovery
from corral.domain.events import Event
from corral.domain.events.inputs import Interrupt, SystemMessage, UserMessage
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.events.threads import MessageReceived

Stop = Ending | Wait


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
    async_tools: bool = False
    out_of_money: bool = False
    parent_id: str | None = None
    one_turn: bool = False
    """The thread ends with its first turn."""
    delegated: bool = False
    """Some child is in the middle of a turn."""
    blocked: bool = False
    """One of those has to finish before this thread does anything more."""

    @property
    def interrupt(self) -> Interrupt | None:
        return next((event for event in self.inbox if isinstance(event, Interrupt)), None)


def is_message(event: Event) -> bool:
    return isinstance(event, UserMessage | SystemMessage | OutcomeDefined | MessageReceived)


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


def queued(state: State, now: Situation) -> list[Event]:
    """The messages that the model has to answer."""
    return [event for event in now.inbox if is_message(event) and not state.ignores(event)]


def wants_model(state: State, now: Situation) -> bool:
    if not state.calls:
        return not state.ending and bool(state.owed or state.cut_offs or queued(state, now))
    # With async tools a message gets an answer at once. Results wait for those that need nobody's help.
    news = state.addressed or queued(state, now) or (state.owed and not has_work(state))
    return now.async_tools and bool(queued(state, now) if state.ending else news)


def obstacle(state: State, now: Situation) -> Stop | None:
    """Why a thread in a turn cannot go on by itself, if it cannot."""
    if state.request or now.interrupt or has_work(state):
        return None
    goes_on = wants_model(state, now) and not now.blocked
    if state.calls and (now.out_of_money or not goes_on):
        return "requires_action"
    if now.blocked and state.ending:  # It only has to see its child finish.
        return None
    if now.blocked or goes_on:
        return "budget_reached" if now.out_of_money else None
    return state.ending or ("delegated" if now.delegated else "end_turn")


def stop(state: State, now: Situation) -> Stop | None:
    """Why the thread is about to go idle, if it is."""
    reason = obstacle(state, now) if state.in_turn else None
    return None if reason == state.waits_for else reason


def next_gate(state: State, now: Situation, reason: Stop) -> str | None:
    return next((name for name, stops in now.gates.items() if reason in stops and name not in state.gates_passed), None)

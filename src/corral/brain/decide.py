"""What should be running, given where a thread stands. A brain that has just woken asks the same question."""

from dataclasses import dataclass

from corral.brain.situation import Situation, Stop, has_work, next_gate, runnable, stop
from corral.brain.state import OpenCall, State
from corral.domain.calls import Recovery


@dataclass(frozen=True, slots=True)
class AskModel:
    request_id: str


@dataclass(frozen=True, slots=True)
class AbortRequest:
    request_id: str


@dataclass(frozen=True, slots=True)
class BackOff:
    seconds: float


@dataclass(frozen=True, slots=True)
class BindCall:
    call_id: str


@dataclass(frozen=True, slots=True)
class RunCall:
    call_id: str


@dataclass(frozen=True, slots=True)
class StopCall:
    call_id: str


@dataclass(frozen=True, slots=True)
class CheckGate:
    name: str
    stop: Stop


@dataclass(frozen=True, slots=True)
class Compact:
    request_id: str


Action = AskModel | AbortRequest | BackOff | BindCall | RunCall | StopCall | CheckGate | Compact


def decide(state: State, now: Situation) -> set[Action]:
    """Expects that nothing is `due`. An empty set means that the thread is idle, or waits for a child."""
    if now.interrupt:
        stops: set[Action] = {StopCall(call.id) for call in state.calls if call.bound}
        return {AbortRequest(state.request.id)} if state.request else stops
    calls: set[Action] = {BindCall(call.id) if needs_binding(call) else RunCall(call.id) for call in runnable(state)}
    if state.request:
        return {AskModel(state.request.id), *calls}
    if (reason := stop(state, now)) and (gate := next_gate(state, now, reason)):
        return {CheckGate(gate, reason)}
    if state.compaction and not has_work(state):
        return {Compact(state.compaction.id)}
    return {BackOff(state.pause), *calls} if state.status == "rescheduling" else calls


def needs_binding(call: OpenCall) -> bool:
    """A call whose effect could happen twice may start only once the log says that it might have."""
    return call.bound is None and call.conduct.recovery in (Recovery.JOURNALLED, Recovery.ONCE)


def can_hand_over(state: State) -> bool:
    """Whether another brain could go on from here without repeating a request or losing a result."""
    return not state.request and not any(call.bound and call.conduct.recovery is Recovery.ONCE for call in state.calls)

"""The events that follow at once from where a thread stands, with no I/O.

The brain appends these in the same transaction as their cause, until none is left. So a step costs two commits,
and a thread goes idle only in a transaction that has seen its inbox.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from corral.brain.situation import (
    Situation,
    Stop,
    is_directive,
    needs_client,
    next_gate,
    obstacle,
    queued,
    stop,
    wants_model,
)
from corral.brain.state import OpenCall, State
from corral.domain.blocks import TextBlock
from corral.domain.calls import Recovery
from corral.domain.events import Event
from corral.domain.events.inputs import Interrupt
from corral.domain.events.model import Ending, Failure, Notice, RequestEnd, Requester, RequestStart
from corral.domain.events.session import (
    Consequence,
    ErrorType,
    Pause,
    Problem,
    Rest,
    RetryStatus,
    SessionError,
    ThreadIdle,
    ThreadRescheduled,
    ThreadRunning,
    ThreadTerminated,
)
from corral.domain.events.threads import MessageReceived, MessageSent
from corral.domain.resources.sessions import RequiresAction, Stopped, StopReason

MOST_FRUITLESS_WAKES = 5
MOST_CUT_OFFS = 5
LONGEST_RETRY_AFTER = 300

UNKNOWN_OUTCOME = (
    "The outcome of this call is unknown: the server stopped after it was sent and before its result was saved. "
    "It was not sent again. Check whether it took effect before you repeat it."
)
_ORPHANED = Failure(
    type="model_request_failed_error", message="The server stopped during the request.", retryable=True, retry_after=0
)

Events = Sequence[Event]


def due(state: State, now: Situation) -> Events:
    if state.status == "terminated":
        return ()
    return next((events for rule in _RULES if (events := rule(state, now))), ())


def running(now: Situation) -> ThreadRunning:
    return ThreadRunning(session_thread_id=now.thread_id, agent_name=now.agent_name)


def _take_answers(state: State, now: Situation) -> Events:
    return [event for event in now.inbox if event.refers_to]


def _take_directive(state: State, now: Situation) -> Events:
    """One at a time, and never while a model is reading the view that it would change."""
    if state.request or state.compaction:
        return ()
    return [event for event in now.inbox if is_directive(event) or state.ignores(event)][:1]


def _give_up_after_fruitless_wakes(state: State, now: Situation) -> Events:
    if state.status == "idle" or now.fruitless_wakes <= MOST_FRUITLESS_WAKES:
        return ()
    message = f"The turn was taken up {MOST_FRUITLESS_WAKES} times in a row without progress. See the server's log."
    return [
        *([RequestEnd(model_request_start_id=state.request.id, is_error=True)] if state.request else ()),
        *(_error_result(call, UNKNOWN_OUTCOME if call.bound else f"Not run. {message}") for call in state.calls),
        _error("unknown_error", message, "exhausted"),
        *(
            [MessageSent(to_session_thread_id=now.parent_id, content=[TextBlock(text=message)])]
            if now.parent_id
            else ()
        ),
        *_idle(state, now, "retries_exhausted"),
    ]


def _close_orphaned_request(state: State, now: Situation) -> Events:
    if state.request is None or state.request.epoch == now.epoch:
        return ()
    return [RequestEnd(model_request_start_id=state.request.id, is_error=True, private=Ending(failure=_ORPHANED))]


def _finish_before_interrupt(state: State, now: Situation) -> Events:
    """A child that has passed its gates has told its parent, and would do so again if the interrupt came first."""
    if not (now.interrupt and now.parent_id and state.gates_passed) or state.calls:
        return ()
    uninterrupted = replace(now, inbox=tuple(event for event in now.inbox if not isinstance(event, Interrupt)))
    return () if stop(state, uninterrupted) == "budget_reached" else _go_idle(state, uninterrupted)


def _interrupt(state: State, now: Situation) -> Events:
    """It overtakes queued messages, except one that came first and has not started its turn yet."""
    if not now.interrupt or state.request:
        return ()
    earlier = [event for event in queued(state, now) if now.inbox.index(event) < now.inbox.index(now.interrupt)]
    if not state.in_turn and earlier:
        return ()
    if not state.calls:  # Left in the inbox, another thread's message would set this one going again.
        return [*(event for event in earlier if isinstance(event, MessageReceived)), now.interrupt]
    return [
        _error_result(call, "Interrupted by the user before it finished.") for call in state.calls if not call.bound
    ]


def _report_failure(state: State, now: Situation) -> Events:
    failure, retries = state.failure, now.retries
    if failure is None:
        return ()
    if not failure.retryable or state.failures >= retries.attempts:
        return [_error(failure.type, failure.message, "exhausted")]
    backoff = min(retries.first_delay * 2 ** (state.failures - 1), retries.longest_delay)
    pause = Pause(seconds=backoff if failure.retry_after is None else min(failure.retry_after, LONGEST_RETRY_AFTER))
    rescheduled = ThreadRescheduled(session_thread_id=now.thread_id, agent_name=now.agent_name, private=pause)
    return [_error(failure.type, failure.message, "retrying"), rescheduled]


def _start_running(state: State, now: Situation) -> Events:
    if state.status != "idle":
        return ()
    if state.in_turn:
        held_up = now.interrupt or (state.ending and not state.calls) or obstacle(state, now) not in (None, "end_turn")
        return () if held_up else [running(now)]
    return next(([running(now), event] for event in queued(state, now)), ())


def _close_calls_that_cannot_run(state: State, now: Situation) -> Events:
    def reason(call: OpenCall) -> str | None:
        if call.permission == "deny":
            return call.refusal or "This call is not allowed."
        orphaned = call.bound is not None and call.bound.epoch != now.epoch
        return UNKNOWN_OUTCOME if orphaned and call.conduct.recovery is Recovery.ONCE else None

    return [_error_result(call, text) for call in state.calls if (text := reason(call))]


def _ask_model(state: State, now: Situation) -> Events:
    if state.status != "running" or state.request or state.compaction or now.interrupt or now.blocked:
        return ()
    if now.out_of_money or not wants_model(state, now):
        return ()
    if messages := queued(state, now):
        return messages
    if state.cut_offs >= MOST_CUT_OFFS:
        message = f"{MOST_CUT_OFFS} replies in a row ran into the token limit. Raise the model's max_output_tokens."
        return [_error("model_request_failed_error", message, "exhausted")]
    if state.owed:
        return [RequestStart(private=Requester(epoch=now.epoch))]
    return [Notice(text="Your reply was cut off at the token limit. Go on from there.")] if state.cut_offs else ()


def _go_idle(state: State, now: Situation) -> Events:
    reason = stop(state, now)
    return () if reason is None or next_gate(state, now, reason) else _idle(state, now, reason)


_RULES: Sequence[Callable[[State, Situation], Events]] = (
    _take_answers,
    _take_directive,
    _give_up_after_fruitless_wakes,
    _close_orphaned_request,
    _finish_before_interrupt,
    _interrupt,
    _report_failure,
    _start_running,
    _close_calls_that_cannot_run,
    _ask_model,
    _go_idle,
)


def _error_result(call: OpenCall, text: str) -> Event:
    return call.use.result(content=[TextBlock(text=text)], is_error=True)


def _error(kind: ErrorType, message: str, status: Literal["retrying", "exhausted"]) -> SessionError:
    problem = Problem(type=kind, message=message, retry_status=RetryStatus(type=status))
    return SessionError(error=problem, private=Consequence(ends_turn=status == "exhausted"))


def _idle(state: State, now: Situation, stop: Stop) -> Events:
    reason: StopReason
    if stop == "requires_action":
        reason = RequiresAction(event_ids=[call.id for call in state.calls if needs_client(call)])
    else:
        reason = Stopped(type="end_turn" if stop in ("interrupted", "asked", "delegated") else stop)
    idle = ThreadIdle(
        session_thread_id=now.thread_id,
        agent_name=now.agent_name,
        stop_reason=reason,
        stop_details=state.refusal if stop == "refusal" else None,
        private=Rest(delegated=True) if stop == "delegated" else None,
    )
    if now.parent_id and idle.ends_turn and (now.one_turn or stop == "retries_exhausted"):
        return [idle, ThreadTerminated(session_thread_id=now.thread_id, agent_name=now.agent_name)]
    return [idle]

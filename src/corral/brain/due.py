"""The events that follow at once from where a thread stands, with no I/O.

The brain appends these in the same transaction as their cause, until none is left. So a step costs two commits,
and a thread goes idle only in a transaction that has seen its inbox.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from corral.brain.situation import Situation, has_work, is_directive, is_message, needs_client, next_gate, stop
from corral.brain.state import OpenCall, State
from corral.domain.blocks import TextBlock
from corral.domain.calls import Recovery
from corral.domain.events import Event
from corral.domain.events.model import Ending, Failure, Notice, RequestEnd, Requester, RequestStart
from corral.domain.events.session import (
    Consequence,
    ErrorType,
    Pause,
    Problem,
    RetryStatus,
    SessionError,
    ThreadIdle,
    ThreadRescheduled,
    ThreadRunning,
)
from corral.domain.resources.sessions import Refusal, RequiresAction, Stopped, StopReason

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
    return next((events for rule in _RULES if (events := rule(state, now))), ())


def running(now: Situation) -> ThreadRunning:
    return ThreadRunning(session_thread_id=now.thread_id, agent_name=now.agent_name)


def _take_answers(state: State, now: Situation) -> Events:
    return [event for event in now.inbox if event.refers_to]


def _take_directive(state: State, now: Situation) -> Events:
    """One at a time, and never while a model is reading the view that it would change."""
    return () if state.request or state.compaction else list(filter(is_directive, now.inbox))[:1]


def _give_up_after_fruitless_wakes(state: State, now: Situation) -> Events:
    if state.status == "idle" or now.fruitless_wakes <= MOST_FRUITLESS_WAKES:
        return ()
    message = f"The turn was taken up {MOST_FRUITLESS_WAKES} times in a row without progress. See the server's log."
    return [
        *([RequestEnd(model_request_start_id=state.request.id, is_error=True)] if state.request else ()),
        *(_error_result(call, UNKNOWN_OUTCOME if call.bound else f"Not run. {message}") for call in state.calls),
        _error("unknown_error", message, "exhausted"),
        _idle(now, Stopped(type="retries_exhausted")),
    ]


def _close_orphaned_request(state: State, now: Situation) -> Events:
    if state.request is None or state.request.epoch == now.epoch:
        return ()
    return [RequestEnd(model_request_start_id=state.request.id, is_error=True, private=Ending(failure=_ORPHANED))]


def _interrupt(state: State, now: Situation) -> Events:
    """It overtakes queued messages, except one that came first and has not started its turn yet."""
    if not now.interrupt or state.request:
        return ()
    if not state.in_turn and any(map(is_message, now.inbox[: now.inbox.index(now.interrupt)])):
        return ()
    if not state.calls:
        return [now.interrupt]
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
        return [running(now)] if has_work(state) or not (state.calls or state.ending) else ()
    return next(([running(now), event] for event in now.inbox if is_message(event)), ())


def _close_calls_that_cannot_run(state: State, now: Situation) -> Events:
    def reason(call: OpenCall) -> str | None:
        if call.permission == "deny":
            return call.refusal or "This call is not allowed."
        orphaned = call.bound is not None and call.bound.epoch != now.epoch
        return UNKNOWN_OUTCOME if orphaned and call.conduct.recovery is Recovery.ONCE else None

    return [_error_result(call, text) for call in state.calls if (text := reason(call))]


def _ask_model(state: State, now: Situation) -> Events:
    if state.status != "running" or state.request or state.calls or state.ending or state.compaction:
        return ()
    if queued := list(filter(is_message, now.inbox)):
        return queued
    if state.cut_offs >= MOST_CUT_OFFS:
        message = f"{MOST_CUT_OFFS} replies in a row ran into the token limit. Raise the model's max_output_tokens."
        return [_error("model_request_failed_error", message, "exhausted")]
    if state.owed:
        return [RequestStart(private=Requester(epoch=now.epoch))]
    return [Notice(text="Your reply was cut off at the token limit. Go on from there.")] if state.cut_offs else ()


def _go_idle(state: State, now: Situation) -> Events:
    reason = stop(state, now)
    if reason is None or next_gate(state, now, reason):
        return ()
    if reason == "requires_action":
        return [_idle(now, RequiresAction(event_ids=[call.id for call in state.calls if needs_client(call)]))]
    details = state.refusal if reason == "refusal" else None
    return [_idle(now, Stopped(type="end_turn" if reason in ("interrupted", "asked") else reason), details)]


_RULES: Sequence[Callable[[State, Situation], Events]] = (
    _take_answers,
    _take_directive,
    _give_up_after_fruitless_wakes,
    _close_orphaned_request,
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


def _idle(now: Situation, reason: StopReason, details: Refusal | None = None) -> ThreadIdle:
    return ThreadIdle(
        session_thread_id=now.thread_id, agent_name=now.agent_name, stop_reason=reason, stop_details=details
    )

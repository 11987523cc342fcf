"""Whether a tool call takes a client's confirmation or result."""

from collections.abc import Sequence

from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.calls import CustomToolUse, Result, Use, WorkerResult
from corral.domain.events.inputs import Confirmation
from corral.store import Tx, log, threads


def standing_in_for(tx: Tx, session_id: str, answer: Event, unlogged: Sequence[Event]) -> Event | None:
    """None if the call takes this answer, and otherwise what counts in its place. Raises if it cannot be meant."""
    call_id = answer.refers_to or ""
    entry = log.find(tx, session_id, call_id)
    call = entry and entry.event()
    if entry is None or not isinstance(call, Use):
        raise Invalid(f"{answer.type}: {call_id!r} is not a tool call in this session. Use the id of the call's event.")
    earlier = [*log.answers(tx, session_id, entry), *(event for event in unlogged if event.refers_to == call_id)]
    confirmation = next((event for event in earlier if isinstance(event, Confirmation)), None)
    result = next((event for event in earlier if isinstance(event, Result)), None)
    if not result and entry.thread_id and threads.get(tx, session_id, entry.thread_id).archived_at:
        raise Invalid(f"{answer.type}: the thread that made the call {call_id} has ended.")
    if isinstance(answer, Confirmation):
        _check_confirmation(answer, call, confirmation, result)
        return confirmation
    _check_result(answer, call, confirmation, result)
    is_denied = confirmation and confirmation.result == "deny"
    return result or (answer if is_denied else None)


def _check_confirmation(answer: Confirmation, call: Use, earlier: Confirmation | None, result: Result | None) -> None:
    if call.evaluated_permission != "ask":
        raise Invalid(f"{answer.type}: the call {call.id} did not ask for confirmation.")
    if earlier and earlier.result != answer.result:
        raise Invalid(f"{answer.type}: the call {call.id} was already answered with {earlier.result!r}.")
    if result and not earlier:
        raise Invalid(f"{answer.type}: the call {call.id} was interrupted, and no longer waits.")


def _check_result(answer: Event, call: Use, confirmation: Confirmation | None, earlier: Result | None) -> None:
    if isinstance(answer, WorkerResult):
        if isinstance(call, CustomToolUse) or not call.private.conduct.worker:
            raise Invalid(f"{answer.type} is only for self-hosted environments' built-in tools, and {call.id} is not.")
    elif not isinstance(call, CustomToolUse):
        raise Invalid(f"{answer.type}: {call.id} is a call to {call.name}, which is not a custom tool.")
    if earlier is None and call.evaluated_permission == "ask" and confirmation is None:
        raise Invalid(f"{answer.type}: the call {call.id} needs a user.tool_confirmation first.")

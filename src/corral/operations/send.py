"""Puts a client's events into a thread's inbox. A batch is accepted whole or not at all."""

from collections.abc import Sequence

from corral.domain import clock
from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.calls import CustomToolUse, Result, Use
from corral.domain.events.inputs import Confirmation, Interrupt, SystemMessage, UserMessage
from corral.domain.events.session import SessionError
from corral.domain.resources.sessions import RequiresAction
from corral.store import Tx, append, inbox, log, sessions, threads
from corral.store.sessions import SessionRow


def lock_unarchived(tx: Tx, session_id: str) -> SessionRow:
    session = sessions.lock(tx, session_id)
    if session.archived_at:
        raise Invalid(f"Session {session_id} is archived, so it can only be read.")
    return session


def send(tx: Tx, session_id: str, batch: Sequence[Event]) -> list[Event]:
    """Returns the batch as it was taken. A repeated answer adds nothing, and is echoed as the one that counted."""
    session = lock_unarchived(tx, session_id)
    waiting = inbox.pending(tx, session_id, session.primary_thread_id)
    new: list[Event] = []
    echo: list[Event] = []
    for event in batch:
        if isinstance(event, SessionError):  # Taking the batch in has left something out.
            append.announce(tx, session_id, [event])
            continue
        if isinstance(event, Interrupt) and event.session_thread_id:
            threads.get(tx, session_id, event.session_thread_id)
        if isinstance(event, Result):
            event = event.model_copy(update={"processed_at": clock.to_datetime(clock.now())})
        first = _first_answer(tx, session_id, event, [*waiting, *new]) if event.refers_to else None
        follows_repeat = isinstance(event, SystemMessage) and not (new and new[-1] is echo[-1])
        if not first and not follows_repeat:
            new.append(event)
        echo.append(first or event)
    if any(isinstance(event, UserMessage) for event in new):
        _refuse_message_while_waiting(tx, session, [*waiting, *new])
    if new:
        inbox.post(tx, session_id, session.primary_thread_id, new)
    if session.status == "idle" and any(not isinstance(event, Interrupt) for event in new):
        sessions.change(tx, session_id, status="running")
    return echo


def _first_answer(tx: Tx, session_id: str, answer: Event, unlogged: Sequence[Event]) -> Event | None:
    """None if the call takes this answer. Otherwise what stands in its place."""
    call_id = answer.refers_to or ""
    entry = log.find(tx, session_id, call_id)
    call = entry and entry.event()
    if entry is None or not isinstance(call, Use):
        raise Invalid(f"{answer.type}: {call_id!r} is not a tool call in this session. Use the id of the call's event.")
    earlier = [*log.answers(tx, session_id, entry), *(event for event in unlogged if event.refers_to == call_id)]
    confirmation = next((event for event in earlier if isinstance(event, Confirmation)), None)
    result = next((event for event in earlier if isinstance(event, Result)), None)
    if isinstance(answer, Confirmation):
        if call.evaluated_permission != "ask":
            raise Invalid(f"{answer.type}: the call {call_id} did not ask for confirmation.")
        if confirmation and confirmation.result != answer.result:
            raise Invalid(f"{answer.type}: the call {call_id} was already answered with {confirmation.result!r}.")
        if result and not confirmation:
            raise Invalid(f"{answer.type}: the call {call_id} was interrupted, and no longer waits.")
        return confirmation
    if not isinstance(call, CustomToolUse):
        raise Invalid(f"{answer.type}: {call_id} is a call to {call.name}, which is not a custom tool.")
    if result is None and call.evaluated_permission == "ask" and confirmation is None:
        raise Invalid(f"{answer.type}: the call {call_id} needs a user.tool_confirmation first.")
    return result or (answer if confirmation and confirmation.result == "deny" else None)


def _refuse_message_while_waiting(tx: Tx, session: SessionRow, unlogged: Sequence[Event]) -> None:
    reason = session.standing.stop_reason
    blocked = session.standing.status == "idle" and not any(e.refers_to or isinstance(e, Interrupt) for e in unlogged)
    if blocked and isinstance(reason, RequiresAction) and not _interrupted(tx, session):
        ids = ", ".join(reason.event_ids)
        raise Invalid(f"The session is waiting on responses to events [{ids}]. Answer them, or send user.interrupt.")


def _interrupted(tx: Tx, session: SessionRow) -> bool:
    """An interrupt ends a wait at once, but the idle that says so comes only after the gates."""
    last = log.nearest(
        tx, session.id, range(session.last_seq + 1), ("user.interrupt", "session.status_idle"), last=True
    )
    return last is not None and last.type == "user.interrupt"

"""Puts a client's events into a thread's inbox. A batch is accepted whole or not at all."""

from collections.abc import Sequence
from itertools import groupby

from corral.domain import clock
from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.calls import Result
from corral.domain.events.inputs import Interrupt, SystemMessage, UserMessage
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.events.session import SessionError
from corral.domain.ids import new_id
from corral.domain.resources.sessions import RequiresAction
from corral.operations import answers
from corral.store import Tx, append, inbox, log, outcomes, sessions, spending, threads
from corral.store.sessions import SessionRow


def lock_unarchived(tx: Tx, session_id: str) -> SessionRow:
    session = sessions.lock(tx, session_id)
    if session.archived_at:
        raise Invalid(f"Session {session_id} is archived, so it can only be read.")
    return session


def send(tx: Tx, session_id: str, batch: Sequence[Event]) -> list[Event]:
    """Returns the batch as it was taken. A repeated answer adds nothing, and is echoed as the one that counted."""
    session = lock_unarchived(tx, session_id)
    waiting = inbox.pending(tx, session_id)
    new: list[Event] = []
    echo: list[Event] = []
    for event in batch:
        if isinstance(event, SessionError):  # Taking the batch in has left something out.
            append.announce(tx, session_id, [event])
            continue
        event = _received(tx, session, event)
        first = answers.standing_in_for(tx, session_id, event, [*waiting, *new]) if event.refers_to else None
        follows_repeat = isinstance(event, SystemMessage) and not (new and new[-1] is echo[-1])
        if not first and not follows_repeat:
            new.append(event)
        echo.append(first or event)
    if any(isinstance(event, UserMessage | OutcomeDefined) for event in new):
        spending.require_funds(tx, tx.key_id, session.started_by)
        _refuse_work_while_paused(tx, session, [*waiting, *new])
        tx.signal(sessions.TOPIC, sessions.Change("addressed", session))
    for outcome in (event for event in new if isinstance(event, OutcomeDefined)):
        _accept_outcome(tx, session, outcome, [*waiting, *new])
    for thread_id, events in groupby(new, lambda event: getattr(event, "session_thread_id", None)):
        inbox.post(tx, session_id, thread_id or session.primary_thread_id, list(events))
    if session.status == "idle" and any(not isinstance(event, Interrupt) for event in new):
        sessions.change(tx, session_id, status="running")
    return echo


def _received(tx: Tx, session: SessionRow, event: Event) -> Event:
    """With what the server adds on receipt. An answer to a child's call names that child."""
    added: dict[str, object] = {}
    if isinstance(event, Interrupt) and (thread_id := event.session_thread_id):
        if threads.get(tx, session.id, thread_id).archived_at:
            raise Invalid(f"user.interrupt: thread {thread_id} has ended.")
    elif isinstance(event, Result | OutcomeDefined):
        added["processed_at"] = clock.utcnow()
    if isinstance(event, OutcomeDefined):
        added["outcome_id"] = new_id("outc")
    if event.refers_to and session.standing.has_children and (call := log.find(tx, session.id, event.refers_to)):
        added["session_thread_id"] = None if call.thread_id == session.primary_thread_id else call.thread_id
    return event.model_copy(update=added)


def _refuse_work_while_paused(tx: Tx, session: SessionRow, unlogged: Sequence[Event]) -> None:
    standing, setup = session.standing, session.setup
    if not standing.pause:
        return
    if standing.pause == "budget_reached" and setup.budget and standing.has_spent(setup.budget.cents):
        raise Invalid(
            "The session has reached its budget. Raise or remove it, and the work goes on.", code="budget_reached"
        )
    moving = any(event.refers_to or isinstance(event, Interrupt) for event in unlogged) or _interrupted(tx, session)
    reason = standing.stop_reason
    if isinstance(reason, RequiresAction) and setup.async_tools.type == "disabled" and not moving:
        ids = ", ".join(reason.event_ids)
        raise Invalid(f"The session is waiting on responses to events [{ids}]. Answer them, or send user.interrupt.")


def _accept_outcome(tx: Tx, session: SessionRow, outcome: OutcomeDefined, unlogged: Sequence[Event]) -> None:
    ending = any(isinstance(event, Interrupt) for event in unlogged) or _interrupted(tx, session)
    for earlier in outcomes.unfinished(tx, session.id):
        if earlier.result == "pending" or ((session.status != "idle" or session.standing.pause) and not ending):
            raise Invalid(f"The session is still working on {earlier.outcome_id}. Wait, or send user.interrupt first.")
    outcomes.accept(tx, session.id, outcome)
    standing = sessions.get(tx, session.id).standing.model_copy(update={"has_outcomes": True})
    sessions.change(tx, session.id, standing=standing.model_dump_json())


def _interrupted(tx: Tx, session: SessionRow) -> bool:
    """An interrupt ends a wait at once, but the idle that says so comes only after the gates."""
    turn = range(session.standing.turn_start[0] if session.standing.turn_start else 0, session.last_seq + 1)
    last = log.nearest(tx, session.id, turn, ("user.interrupt", "session.status_idle"), last=True)
    return last is not None and last.type == "user.interrupt"

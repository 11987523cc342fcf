"""Stored rows in the API's shapes."""

from collections.abc import Sequence
from datetime import datetime

from corral.domain import clock, json
from corral.domain.resources.agents import AgentSnapshot
from corral.domain.resources.multiagent import Advisor
from corral.domain.resources.session_resources import SessionResource
from corral.domain.resources.sessions import Session, SessionNotes, Stats, Thread, ThreadNotes, ThreadStats
from corral.store import Tx, outcomes, threads
from corral.store.log import Entry, View
from corral.store.sessions import SessionRow
from corral.store.threads import ThreadRow


def session(tx: Tx, row: SessionRow, resources: Sequence[SessionResource], *, extensions: bool) -> Session:
    now = row.archived_at or clock.now()
    usage = row.standing.usage(now)
    notes = SessionNotes(
        cost_usd=row.standing.cost_usd, stop_reason=row.standing.stop_reason, started_by=row.started_by
    )
    workers = [each.standing for each in threads.of(tx, row.id)] if row.standing.has_children else [row.standing]
    worked = sum(standing.usage(now).active_seconds for standing in workers)
    return Session(
        **dict(row.setup),
        id=row.id,
        status=row.status,
        created_at=clock.to_datetime(row.created_at),
        updated_at=clock.to_datetime(row.updated_at),
        archived_at=_archived_at(row),
        stats=Stats(active_seconds=worked, duration_seconds=_seconds(row.created_at, now)),
        usage=usage,
        outcome_evaluations=outcomes.of(tx, row.id) if row.standing.has_outcomes else [],
        resources=[resource.shown() for resource in resources],
        corral=notes if extensions else None,
    )


def thread(row: ThreadRow, owner: SessionRow, *, extensions: bool) -> Thread:
    archived_at = row.archived_at or owner.archived_at
    now, assignment, standing = archived_at or clock.now(), row.assignment, row.standing
    usage = standing.usage(now)
    stats = ThreadStats(active_seconds=usage.active_seconds, duration_seconds=_seconds(row.created_at, now))
    role = assignment.role if assignment else "primary"
    agent = assignment.agent if assignment else AgentSnapshot.of(owner.setup.agent)
    notes = ThreadNotes(cost_usd=standing.cost_usd, stop_reason=standing.stop_reason, role=role)
    return Thread(
        id=row.id,
        session_id=owner.id,
        parent_thread_id=row.parent_id,
        agent=Advisor(model=agent.model.id) if role == "advisor" else agent,
        status="terminated" if archived_at else "idle" if owner.status == "idle" else row.status,
        created_at=clock.to_datetime(row.created_at),
        updated_at=clock.to_datetime(row.updated_at),
        archived_at=clock.to_datetime(archived_at) if archived_at else None,
        stats=stats if row.last_seq else None,
        usage=usage if standing.stop_reason else None,
        corral=notes if extensions else None,
    )


def in_view(entry: Entry, view: View) -> bytes:
    """A child's call names its thread in the primary log, and not in its own."""
    if view.child_thread_id and entry.in_primary_log and entry.type.endswith("tool_use"):
        entry = entry._replace(body=json.text(json.loads(entry.body) | {"session_thread_id": None}))
    return event(entry, extensions=view.extensions)


def event(entry: Entry, *, extensions: bool) -> bytes:
    """Of an event's private part, only its `notes` are ever shown."""
    if extensions and entry.private and (notes := json.loads(entry.private).get("notes")):
        return json.dumps(json.loads(entry.body) | {"corral": notes})
    return entry.body.encode()


def _archived_at(row: SessionRow) -> datetime | None:
    return clock.to_datetime(row.archived_at) if row.archived_at else None


def _seconds(start: int, end: int) -> float:
    return max(0, end - start) / clock.SECOND

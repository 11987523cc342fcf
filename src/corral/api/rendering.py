"""Stored rows in the API's shapes."""

from collections.abc import Sequence
from datetime import datetime

from corral.domain import clock, json
from corral.domain.resources.session_resources import SessionResource
from corral.domain.resources.sessions import Session, SessionNotes, Stats, Thread, ThreadStats
from corral.store.log import Entry
from corral.store.sessions import SessionRow
from corral.store.threads import ThreadRow


def session(row: SessionRow, resources: Sequence[SessionResource], *, extensions: bool) -> Session:
    now = row.archived_at or clock.now()
    usage = row.standing.usage(now)
    notes = SessionNotes(cost_usd=row.standing.cost_usd, stop_reason=row.standing.stop_reason)
    return Session(
        **dict(row.setup),
        id=row.id,
        status=row.status,
        created_at=clock.to_datetime(row.created_at),
        updated_at=clock.to_datetime(row.updated_at),
        archived_at=_archived_at(row),
        stats=Stats(active_seconds=usage.active_seconds, duration_seconds=_seconds(row.created_at, now)),
        usage=usage,
        resources=[resource.shown() for resource in resources],
        corral=notes if extensions else None,
    )


def thread(row: ThreadRow, owner: SessionRow) -> Thread:
    now = owner.archived_at or clock.now()
    usage = row.standing.usage(now)
    stats = ThreadStats(active_seconds=usage.active_seconds, duration_seconds=_seconds(row.created_at, now))
    return Thread(
        id=row.id,
        session_id=owner.id,
        parent_thread_id=row.parent_id,
        agent=owner.setup.agent,
        status=owner.status,
        created_at=clock.to_datetime(row.created_at),
        updated_at=clock.to_datetime(row.updated_at),
        archived_at=_archived_at(owner),
        stats=stats if row.last_seq else None,
        usage=usage if row.standing.stop_reason else None,
    )


def event(entry: Entry, *, extensions: bool) -> bytes:
    """Of an event's private part, only its `notes` are ever shown."""
    if extensions and entry.private and (notes := json.loads(entry.private).get("notes")):
        return json.dumps(json.loads(entry.body) | {"corral": notes})
    return entry.body.encode()


def _archived_at(row: SessionRow) -> datetime | None:
    return clock.to_datetime(row.archived_at) if row.archived_at else None


def _seconds(start: int, end: int) -> float:
    return max(0, end - start) / clock.SECOND

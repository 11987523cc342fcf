"""The rows of threads. Change one only while holding its session's lock."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sqlalchemy import Row, select, update

from corral.domain import clock, json
from corral.domain.errors import NotFound
from corral.domain.resources.sessions import Assignment, Status
from corral.domain.standing import Standing
from corral.store.lineage import Rewinds
from corral.store.paging import Listing, Slice, by_age
from corral.store.prepared import Prepared
from corral.store.tables import threads
from corral.store.tx import Tx, owned

_ONE = owned(threads, "session_id", "id")
_GET = Prepared(select(threads).where(_ONE))
_ALL = select(threads).where(owned(threads, "session_id")).order_by(threads.c.created_at, threads.c.id)
_LIVING = _ALL.where(threads.c.archived_at.is_(None))
_CHANGE = Prepared(update(threads).where(_ONE))
_CLAIM = Prepared(
    update(threads).where(_ONE).values(epoch=threads.c.epoch + 1, fruitless_wakes=threads.c.fruitless_wakes + 1)
)


@dataclass(frozen=True, slots=True)
class ThreadRow:
    id: str
    parent_id: str | None
    stored_assignment: str | None
    standing: Standing
    busy: bool
    """From when it is woken until a brain has found nothing more to do."""
    epoch: int
    last_seq: int
    fruitless_wakes: int
    """How many brains have taken the thread since it last made progress."""
    rewinds: Rewinds
    created_at: int
    updated_at: int
    archived_at: int | None

    @property
    def assignment(self) -> Assignment | None:
        return _assignment(self.stored_assignment) if self.stored_assignment else None

    @property
    def status(self) -> Status:
        """Unlike `standing.status`, it counts a thread as running while input waits for its brain."""
        return "running" if self.busy and self.standing.status == "idle" else self.standing.status

    @property
    def in_turn(self) -> bool:
        return self.status in ("running", "rescheduling") or bool(self.standing.pause)


def create(
    tx: Tx, session_id: str, thread_id: str, parent_id: str | None = None, assignment: Assignment | None = None
) -> None:
    now = clock.now()
    row = {
        "session_id": session_id,
        "id": thread_id,
        "parent_id": parent_id,
        "assignment": assignment.model_dump_json() if assignment else None,
        "role": assignment.role if assignment else None,
        "standing": Standing().model_dump_json(),
        "busy": False,
        "rewinds": "[]",
    }
    tx.insert(threads, [row | {"epoch": 0, "last_seq": 0, "fruitless_wakes": 0, "created_at": now, "updated_at": now}])


def get(tx: Tx, session_id: str, thread_id: str) -> ThreadRow:
    row = tx.first(_GET, the_session_id=session_id, the_id=thread_id)
    if row is None:
        raise NotFound(f"There is no thread {thread_id[:80]!r} in session {session_id!r}.")
    return _parsed(row)


def of(tx: Tx, session_id: str) -> list[ThreadRow]:
    """The primary thread comes first."""
    return sorted(map(_parsed, tx.run(_ALL, the_session_id=session_id)), key=lambda thread: bool(thread.parent_id))


def living(tx: Tx, session_id: str) -> list[ThreadRow]:
    """Those that have not ended, the primary among them."""
    return [_parsed(row) for row in tx.run(_LIVING, the_session_id=session_id)]


def page(tx: Tx, session_id: str, listing: Listing, *, graders: bool) -> Slice[ThreadRow]:
    shown = () if graders else (threads.c.role.is_distinct_from("grader"),)
    return by_age(tx, threads, replace(listing, include_archived=True), threads.c.session_id == session_id, *shown).map(
        _parsed
    )


def change(tx: Tx, session_id: str, thread_id: str, **columns: Any) -> None:
    tx.apply(_CHANGE, the_session_id=session_id, the_id=thread_id, **columns)


def claim(tx: Tx, session_id: str, thread_id: str) -> ThreadRow:
    """Takes the thread for a new brain. Whoever held it before can no longer append."""
    tx.apply(_CLAIM, the_session_id=session_id, the_id=thread_id)
    return get(tx, session_id, thread_id)


@lru_cache(maxsize=64)
def _assignment(stored: str) -> Assignment:
    return Assignment.model_validate_json(stored)


def _parsed(row: Row[Any]) -> ThreadRow:
    names = row.id, row.parent_id, row.assignment
    counts = row.epoch, row.last_seq, row.fruitless_wakes
    times = row.created_at, row.updated_at, row.archived_at
    return ThreadRow(
        *names, Standing.model_validate_json(row.standing), row.busy, *counts, json.loads(row.rewinds), *times
    )

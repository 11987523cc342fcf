"""The rows of threads. Change one only while holding its session's lock."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select, update

from corral.domain import clock, json
from corral.domain.errors import NotFound
from corral.domain.standing import Standing
from corral.store.lineage import Rewinds
from corral.store.paging import Listing, Slice, by_age
from corral.store.tables import threads
from corral.store.tx import Tx, owned

_ONE = owned(threads, "session_id", "id")
_GET = select(threads).where(_ONE)
_ALL = select(threads).where(owned(threads, "session_id")).order_by(threads.c.created_at, threads.c.id)
_CHANGE = update(threads).where(_ONE)
_CLAIM = _CHANGE.values(epoch=threads.c.epoch + 1, fruitless_wakes=threads.c.fruitless_wakes + 1)


@dataclass(frozen=True, slots=True)
class ThreadRow:
    id: str
    parent_id: str | None
    standing: Standing
    epoch: int
    last_seq: int
    fruitless_wakes: int
    """How many brains have taken the thread since it last made progress."""
    rewinds: Rewinds
    created_at: int
    updated_at: int


def create(tx: Tx, session_id: str, thread_id: str) -> None:
    now = clock.now()
    row = {"session_id": session_id, "id": thread_id, "standing": Standing().model_dump_json(), "rewinds": "[]"}
    tx.insert(threads, [row | {"epoch": 0, "last_seq": 0, "fruitless_wakes": 0, "created_at": now, "updated_at": now}])


def get(tx: Tx, session_id: str, thread_id: str) -> ThreadRow:
    row = tx.run(_GET, the_session_id=session_id, the_id=thread_id).first()
    if row is None:
        raise NotFound(f"There is no thread {thread_id!r} in session {session_id!r}.")
    return _parsed(row)


def of(tx: Tx, session_id: str) -> list[ThreadRow]:
    """The primary thread comes first."""
    return [_parsed(row) for row in tx.run(_ALL, the_session_id=session_id)]


def page(tx: Tx, session_id: str, listing: Listing) -> Slice[ThreadRow]:
    return by_age(tx, threads, listing, threads.c.session_id == session_id).map(_parsed)


def change(tx: Tx, session_id: str, thread_id: str, **columns: Any) -> None:
    tx.run(_CHANGE, the_session_id=session_id, the_id=thread_id, **columns)


def claim(tx: Tx, session_id: str, thread_id: str) -> ThreadRow:
    """Takes the thread for a new brain. Whoever held it before can no longer append."""
    tx.run(_CLAIM, the_session_id=session_id, the_id=thread_id)
    return get(tx, session_id, thread_id)


def _parsed(row: Row[Any]) -> ThreadRow:
    standing = Standing.model_validate_json(row.standing)
    counts = row.epoch, row.last_seq, row.fruitless_wakes
    return ThreadRow(row.id, row.parent_id, standing, *counts, json.loads(row.rewinds), row.created_at, row.updated_at)

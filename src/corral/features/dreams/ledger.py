"""What the dreams of one store share: how far they have read, and which of them is writing in place."""

from typing import ClassVar

from pydantic import Field
from sqlalchemy import literal, select, tuple_

from corral.domain import clock
from corral.domain.errors import NotFound
from corral.domain.resources.common import Record
from corral.domain.resources.session_resources import SessionResource
from corral.features.dreams.models import MOST_SESSIONS, Bookmark, Reach
from corral.operations.past import DREAMER
from corral.store import Tx, records
from corral.store.tables import sessions
from corral.store.tx import owned


class Ledger(Record):
    """It has its store's id, and changes only under that store's lock."""

    kind: ClassVar[str] = "dream_ledger"

    bookmarks: dict[Reach, Bookmark] = Field(default_factory=dict)
    writer: str | None = None

    def read_through(self, mark: Bookmark) -> "Ledger":
        furthest = max(mark, self.bookmarks.get(mark.scope, mark), key=lambda each: (each.at, each.session_id))
        return self.model_copy(update={"bookmarks": self.bookmarks | {mark.scope: furthest}})


def of(tx: Tx, store_id: str) -> Ledger:
    try:
        return records.get(tx, Ledger, store_id)
    except NotFound:
        now = clock.utcnow()
        return Ledger(id=store_id, created_at=now, updated_at=now)


def unread(tx: Tx, store_id: str, scope: Reach) -> list[Bookmark]:
    """The least recently changed come first, so what is over the limit waits for the next dream.

    So does a session that is running: its stamp moves again when it stops.
    """
    row = sessions.c
    query = select(row.updated_at, row.id).where(
        owned(sessions),
        row.status.in_(("idle", "terminated")),
        row.last_seq > 0,
        ~row.agent_id.startswith(DREAMER, autoescape=True),
    )
    if scope == "memory_store":
        query = query.where(row.id.in_(records.parents_of(SessionResource, store_id)))
    if mark := of(tx, store_id).bookmarks.get(scope):
        place = tuple_(literal(mark.at, row.updated_at.type), literal(mark.session_id))
        query = query.where(tuple_(row.updated_at, row.id) > place)
    found = tx.run(query.order_by(row.updated_at, row.id).limit(MOST_SESSIONS))
    return [Bookmark(scope=scope, at=each.updated_at, session_id=each.id) for each in found]

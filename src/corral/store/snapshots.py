"""The newest saved fold of each thread. It only makes waking quicker, and can be deleted at any time."""

from sqlalchemy import select

from corral.store.tables import snapshots
from corral.store.tx import Tx, owned

_GET = select(snapshots.c.seq, snapshots.c.body).where(owned(snapshots, "session_id", "thread_id", "format"))


def put(tx: Tx, session_id: str, thread_id: str, format: str, seq: int, body: str) -> None:
    tx.upsert(snapshots, session_id=session_id, thread_id=thread_id, format=format, seq=seq, body=body)


def get(tx: Tx, session_id: str, thread_id: str, format: str) -> tuple[int, str] | None:
    row = tx.run(_GET, the_session_id=session_id, the_thread_id=thread_id, the_format=format).first()
    return (row.seq, row.body) if row else None

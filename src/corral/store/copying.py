"""Gives a new session the start of another's log, ids and sequence numbers included."""

from sqlalchemy import ColumnElement, case, func, literal, select

from corral.domain import json
from corral.store import sessions, threads
from corral.store.sessions import SessionRow
from corral.store.tables import blob_references, events
from corral.store.tx import Tx, owned


def copy_log(tx: Tx, source: SessionRow, target: SessionRow, before_seq: int) -> None:
    old, new = source.primary_thread_id, target.primary_thread_id
    names_thread = events.c.type.startswith("session.thread_status_")
    changed: dict[str, ColumnElement[str]] = {
        "session_id": literal(target.id),
        "thread_id": case((events.c.thread_id == old, new), else_=events.c.thread_id),
        "body": case((names_thread, func.replace(events.c.body, old, new)), else_=events.c.body),
    }
    rows = select(*(changed.get(column.name, column) for column in events.c))
    rows = rows.where(owned(events, "session_id"), events.c.seq < before_seq)
    tx.run(events.insert().from_select(events.c.keys(), rows), the_session_id=source.id)

    shared = select(blob_references.c.workspace_id, literal(target.id), blob_references.c.digest)
    shared = shared.where(owned(blob_references, "owner_id"))
    tx.run(blob_references.insert().from_select(blob_references.c.keys(), shared), the_owner_id=source.id)

    rewinds = [rewind for rewind in threads.get(tx, source.id, old).rewinds if rewind[0] < before_seq]
    threads.change(tx, target.id, new, last_seq=before_seq - 1, rewinds=json.text(rewinds))
    sessions.change(tx, target.id, last_seq=before_seq - 1, updated_at=max(source.updated_at, target.updated_at))

"""Gives a new session the start of another's log, ids and sequence numbers included."""

from sqlalchemy import ColumnElement, case, func, literal, select

from corral.domain import json
from corral.domain.standing import Standing
from corral.store import log, sessions, threads
from corral.store.sessions import SessionRow
from corral.store.tables import blob_references, events
from corral.store.tx import Tx, owned


def copy_log(tx: Tx, source: SessionRow, target: SessionRow, before_seq: int) -> None:
    old, new = source.primary_thread_id, target.primary_thread_id
    names_thread = events.c.type.startswith("session.thread_status_") | events.c.type.startswith(
        "agent.thread_message_"
    )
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
    standing = Standing(has_children=_copy_children(tx, source, target, before_seq)).model_dump_json()
    updated_at = max(source.updated_at, target.updated_at)
    sessions.change(tx, target.id, last_seq=before_seq - 1, updated_at=updated_at, standing=standing)


def _copy_children(tx: Tx, source: SessionRow, target: SessionRow, before_seq: int) -> bool:
    """They keep their ids, which are in their parent's context. Returns whether there were any."""
    if not source.standing.has_children:
        return False
    ends = select(events.c.thread_id, func.max(events.c.seq).label("seq")).where(owned(events, "session_id"))
    last_seqs = {row.thread_id: row.seq for row in tx.run(ends.group_by(events.c.thread_id), the_session_id=target.id)}
    created = created_before(tx, source.id, before_seq)
    for child in (thread for thread in threads.of(tx, source.id) if thread.id in created):
        threads.create(tx, target.id, child.id, target.primary_thread_id, child.assignment)
        threads.change(tx, target.id, child.id, last_seq=last_seqs.get(child.id, 0))
        if child.archived_at and child.last_seq < before_seq:
            ended = Standing(status="terminated").model_dump_json()
            threads.change(tx, target.id, child.id, standing=ended, archived_at=child.archived_at)
    return bool(created)


def created_before(tx: Tx, session_id: str, seq: int) -> set[str]:
    entries = log.of_types(tx, session_id, ["session.thread_created"], after=0)
    return {json.loads(entry.body)["session_thread_id"] for entry in entries if entry.seq < seq}

"""The states of a session's files, in order. The last is what its folder holds, or has to be made to hold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from sqlalchemy import Row, Select, bindparam, select

from corral.domain import json
from corral.domain.ids import new_id
from corral.store import log, references, sessions
from corral.store.tables import checkpoints, events
from corral.store.tx import Tx, owned

ORDERS = "checkpoints/orders"
"""Its listeners get the workspace's and the session's id."""

_ALL = select(checkpoints).where(owned(checkpoints, "session_id"))
_LAST = _ALL.order_by(checkpoints.c.number.desc()).limit(1)
_LAST_BEFORE = _LAST.where(checkpoints.c.covers < bindparam("before"))
_NEWEST_EVENTS = select(events.c.seq).where(owned(events, "session_id")).order_by(events.c.seq.desc())


@dataclass(frozen=True, slots=True)
class Checkpoint:
    id: str
    kind: Literal["saved", "ordered", "failed"]
    """One that is ordered is an earlier state to go back to. One that failed repeats the state before it."""
    covers: int
    manifest: str | None
    inexact: Sequence[str] = ()
    blobs: Sequence[str] = ()
    """Those that no earlier checkpoint of the session needs."""
    number: int = 0


def latest(tx: Tx, session_id: str, before_seq: int | None = None) -> Checkpoint | None:
    query = _LAST if before_seq is None else _LAST_BEFORE.params(before=before_seq)
    return _one(tx, session_id, query)


def named(tx: Tx, session_id: str, checkpoint_id: str) -> Checkpoint | None:
    return _one(tx, session_id, _LAST.where(checkpoints.c.id == checkpoint_id))


def add(tx: Tx, session_id: str, checkpoint: Checkpoint) -> None:
    """The caller holds the session's lock."""
    last = latest(tx, session_id)
    _insert(tx, session_id, [replace(checkpoint, number=last.number + 1 if last else 1)])


def rewind(tx: Tx, session_id: str, before_seq: int) -> list[str]:
    last_seq = sessions.lock(tx, session_id).last_seq
    target = latest(tx, session_id, before_seq)
    add(tx, session_id, _order(target, last_seq))
    tx.signal(ORDERS, (tx.workspace_id, session_id))
    return list(target.inexact) if target else []


def inherit(tx: Tx, source_id: str, target_id: str, before_seq: int | None) -> None:
    sessions.lock(tx, source_id)  # Or its deletion could free the blobs meanwhile.
    query = _ALL.order_by(checkpoints.c.number)
    if before_seq is not None:
        query = query.where(checkpoints.c.covers < before_seq)
    if not (past := [_parsed(row) for row in tx.run(query, the_session_id=source_id)]):
        return
    first_events = ([entry.id for entry in log.after(tx, session, 0, 1)] for session in (source_id, target_id))
    if next(first_events) == next(first_events):
        _insert(tx, target_id, past)
        add(tx, target_id, _order(past[-1], sessions.get(tx, target_id).last_seq))
    else:  # In a new log the source's sequence numbers mean nothing.
        add(tx, target_id, replace(_order(past[-1], 0), blobs=[blob for each in past for blob in each.blobs]))


def answered_at(tx: Tx, session_id: str, call_id: str) -> int | None:
    """The sequence number of a recent call's result."""
    if not (call := log.find(tx, session_id, call_id)):
        return None
    query = _NEWEST_EVENTS.where(events.c.seq > call.seq, events.c.refers_to == call_id)
    return tx.run(query.where(events.c.type == "agent.tool_result").limit(1), the_session_id=session_id).scalar()


def unsaved_calls(tx: Tx, session_id: str, most: int) -> list[log.Entry]:
    """The last calls that have run in a sandbox, and whose writes may be in no checkpoint. The newest comes first."""
    last, sound = latest(tx, session_id), _one(tx, session_id, _LAST.where(checkpoints.c.kind != "failed"))
    since = sound.covers if sound else 0
    if last == sound:  # A call that changed nothing leaves no checkpoint, but going idle waits for all of them.
        idle = _NEWEST_EVENTS.where(events.c.seq > since, events.c.type == "session.status_idle").limit(1)
        since = tx.run(idle, the_session_id=session_id).scalar() or since
    query = _NEWEST_EVENTS.with_only_columns(events.c.body).where(
        events.c.seq > since, events.c.type == "corral.call_bound", events.c.body.contains('"binding":"sbox_')
    )
    ids = [json.loads(body)["tool_use_id"] for body in tx.run(query.limit(most), the_session_id=session_id).scalars()]
    return [call for each in ids if answered_at(tx, session_id, each) and (call := log.find(tx, session_id, each))]


def _order(target: Checkpoint | None, covers: int) -> Checkpoint:
    manifest, inexact = (target.manifest, target.inexact) if target else (None, ())
    return Checkpoint(new_id("ckpt"), "ordered", covers, manifest, inexact)


def _insert(tx: Tx, session_id: str, added: Sequence[Checkpoint]) -> None:
    rows = [asdict(each) | {"inexact": json.text(each.inexact), "blobs": json.text(each.blobs)} for each in added]
    tx.insert(checkpoints, [row | {"session_id": session_id} for row in rows])
    references.add(tx, session_id, (blob for each in added for blob in each.blobs))


def _one(tx: Tx, session_id: str, query: Select[Any]) -> Checkpoint | None:
    row = tx.run(query, the_session_id=session_id).first()
    return _parsed(row) if row else None


def _parsed(row: Row[Any]) -> Checkpoint:
    lists = json.loads(row.inexact), json.loads(row.blobs)
    return Checkpoint(row.id, row.kind, row.covers, row.manifest, *lists, row.number)

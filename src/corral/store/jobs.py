"""The jobs table is both outbox and timer: a row is written with its cause, and removed when its work is done."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import CursorResult, Executable, Row, bindparam, delete, func, select, update

from corral.domain import clock, json
from corral.domain.json import JsonObject
from corral.store.tables import jobs
from corral.store.tx import Tx, owned

TOPIC = "jobs"

_TAKEN = "taken-"
_UNCHANGED = owned(jobs, "kind", "key", "token")
_FINISH = delete(jobs).where(_UNCHANGED)
_POSTPONE = update(jobs).where(_UNCHANGED).values(due_at=bindparam("until"), failures=jobs.c.failures + 1)


@dataclass(frozen=True, slots=True)
class DueJob:
    workspace_id: str
    kind: str
    key: str
    payload: JsonObject
    due_at: int
    token: str
    """Changes whenever the job is scheduled, so that a run which began earlier does not count for the new cause."""
    failures: int = 0


def schedule(tx: Tx, kind: str, key: str, payload: JsonObject | None = None, *, due_at: int = 0) -> None:
    """Replaces the job with this key, if there is one. By default it is due at once, whatever the clock does."""
    job = DueJob(tx.workspace_id, kind, key, payload or {}, due_at, secrets.token_hex(8))
    tx.upsert(jobs, kind=kind, key=key, token=job.token, payload=json.text(job.payload), due_at=due_at, failures=0)
    tx.signal(TOPIC, job)


def cancel(tx: Tx, kind: str, key: str) -> None:
    """A run that has begun goes on, so a job must check that it is still wanted."""
    tx.run(delete(jobs).where(owned(jobs, "kind", "key")), the_kind=kind, the_key=key)


def take(tx: Tx, kind: str, key: str) -> DueJob | None:
    """The job, if it is due, under a new token. A run that was given up for dead can then no longer finish it."""
    due = update(jobs).where(owned(jobs, "kind", "key"), jobs.c.due_at <= clock.now())
    row = tx.run(due.values(token=_TAKEN + secrets.token_hex(8)).returning(jobs), the_kind=kind, the_key=key).first()
    return _parsed(row) if row else None


def is_due(tx: Tx, kind: str, key: str) -> bool:
    due = select(jobs.c.key).where(owned(jobs, "kind", "key"), jobs.c.due_at <= clock.now())
    return tx.run(due, the_kind=kind, the_key=key).first() is not None


def finish(tx: Tx, job: DueJob) -> None:
    _on(tx, job, _FINISH)


def postpone(tx: Tx, job: DueJob, until: int) -> None:
    _on(tx, job, _POSTPONE, until=until, token=secrets.token_hex(8))


def survey(tx: Tx, *, taken: bool = True) -> tuple[list[DueJob], int | None]:
    """The due jobs of all workspaces, and when the next one falls due."""
    now, wanted = clock.now(), () if taken else (~jobs.c.token.startswith(_TAKEN),)
    rows = tx.run(select(jobs).where(jobs.c.due_at <= now, *wanted).order_by(jobs.c.due_at))
    due = [_parsed(row) for row in rows]
    return due, tx.run(select(func.min(jobs.c.due_at)).where(jobs.c.due_at > now)).scalar()


def exist(tx: Tx, kinds: Collection[str]) -> bool:
    """In any workspace, due or not."""
    return tx.run(select(jobs.c.kind).where(jobs.c.kind.in_(kinds)).limit(1)).first() is not None


def _on(tx: Tx, job: DueJob, statement: Executable, **parameters: object) -> CursorResult[Any]:
    return tx.run(statement, the_kind=job.kind, the_key=job.key, the_token=job.token, **parameters)


def _parsed(row: Row[Any]) -> DueJob:
    return DueJob(row.workspace_id, row.kind, row.key, json.loads(row.payload), row.due_at, row.token, row.failures)

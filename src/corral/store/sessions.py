"""The rows of sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from sqlalchemy import Row, delete, select, update

from corral.domain import clock
from corral.domain.errors import NotFound
from corral.domain.ids import new_id
from corral.domain.resources.session_resources import SessionResource
from corral.domain.resources.sessions import SessionSetup, Status
from corral.domain.standing import Standing
from corral.store import outcomes, passages, records, session_states, spending, threads
from corral.store.paging import Listing, Slice, by_age, searchable
from corral.store.prepared import Prepared
from corral.store.tables import checkpoints, events, inbox, sessions, snapshots
from corral.store.tables import threads as thread_rows
from corral.store.tx import Tx, owned

TOPIC = "sessions"

_ONE = owned(sessions, "id")
_GET = Prepared(select(sessions).where(_ONE))
_LOCK = Prepared(select(sessions).where(_ONE).with_for_update())
_CHANGE = Prepared(update(sessions).where(_ONE))


@dataclass(frozen=True, slots=True)
class SessionRow:
    id: str
    primary_thread_id: str
    setup: SessionSetup
    status: Status
    """Ahead of `standing.status` while input waits for its brain, so a client that polls never sees a stale idle."""
    standing: Standing
    last_seq: int
    created_at: int
    updated_at: int
    archived_at: int | None
    started_by: str | None = None
    """The key that pays for it."""


@dataclass(frozen=True, slots=True)
class Change:
    """What the store's observers get. A session is addressed when it is given work."""

    verb: Literal["created", "addressed", "archived", "deleted"]
    session: SessionRow


@dataclass(frozen=True, slots=True)
class Filter:
    agent_id: str | None = None
    agent_version: int | None = None
    statuses: Sequence[Status] = ()
    id_prefix: str | None = None
    memory_store_id: str | None = None
    deployment_id: str | None = None
    state: session_states.State | None = None
    search: str | None = None
    started_by: str | None = None


def create(tx: Tx, setup: SessionSetup) -> SessionRow:
    spending.require_funds(tx, tx.key_id)
    now = clock.now()
    session = SessionRow(new_id("sesn"), new_id("sthr"), setup, "idle", Standing(), 0, now, now, None, tx.key_id)
    row = {
        "id": session.id,
        "primary_thread_id": session.primary_thread_id,
        "status": session.status,
        "standing": session.standing.model_dump_json(),
        "last_seq": 0,
        "started_by": session.started_by,
        "created_at": now,
        "updated_at": now,
    }
    tx.insert(sessions, [row | _setup_columns(setup)])
    threads.create(tx, session.id, session.primary_thread_id)
    tx.signal(TOPIC, Change("created", session))
    return session


def get(tx: Tx, session_id: str) -> SessionRow:
    return _parsed(found(tx.first(_GET, the_id=session_id), session_id))


def lock(tx: Tx, session_id: str) -> SessionRow:
    """Every change to a session, its threads, its inbox or its log starts here, so they happen one at a time."""
    return _parsed(found(tx.first(_LOCK, the_id=session_id), session_id))


def change(tx: Tx, session_id: str, **columns: Any) -> None:
    tx.apply(_CHANGE, the_id=session_id, **columns)


def replace_setup(tx: Tx, session_id: str, setup: SessionSetup) -> None:
    change(tx, session_id, **_setup_columns(setup))


def remove(tx: Tx, session_id: str) -> None:
    for table in (checkpoints, events, inbox, snapshots, thread_rows):
        tx.run(delete(table).where(owned(table, "session_id")), the_session_id=session_id)
    tx.run(delete(sessions).where(_ONE), the_id=session_id)
    passages.remove(tx, session_id)
    outcomes.remove(tx, session_id)


def any_active_in(tx: Tx, environment_id: str) -> str | None:
    as_hand = sessions.c.setup.like(f'%"hands":{{%"{environment_id}"%')
    query = select(sessions.c.id).where(owned(sessions), sessions.c.archived_at.is_(None))
    return tx.run(query.where((sessions.c.environment_id == environment_id) | as_hand).limit(1)).scalar()


def page(tx: Tx, listing: Listing, only: Filter) -> Slice[SessionRow]:
    conditions = []
    if only.agent_id is not None:
        conditions.append(sessions.c.agent_id == only.agent_id)
        if only.agent_version is not None:
            conditions.append(sessions.c.agent_version == only.agent_version)
    if only.deployment_id is not None:
        conditions.append(sessions.c.deployment_id == only.deployment_id)
    if only.started_by is not None:
        conditions.append(sessions.c.started_by == only.started_by)
    if only.statuses:
        conditions.append(sessions.c.status.in_(only.statuses))
        if set(only.statuses).issubset(session_states.AT_WORK):
            conditions.append(session_states.in_state("running"))
    if only.id_prefix:
        conditions.append(sessions.c.id.startswith(only.id_prefix, autoescape=True))
        if tx.connection.dialect.name == "sqlite":  # There, only a range is looked up by the key.
            conditions.append(sessions.c.id.between(only.id_prefix, only.id_prefix + "~"))
    if only.memory_store_id:
        conditions.append(sessions.c.id.in_(records.parents_of(SessionResource, only.memory_store_id)))
    if only.state:
        conditions.append(session_states.in_state(only.state))
    if only.search:
        conditions.append(session_states.mentions(only.search))
    return by_age(tx, sessions, listing, *conditions).map(_parsed)


def found(row: Row[Any] | None, session_id: str) -> Row[Any]:
    if row is None:
        raise NotFound(f"There is no session {session_id!r}.")
    return row


def _setup_columns(setup: SessionSetup) -> dict[str, Any]:
    return {
        "setup": setup.model_dump_json(),
        "budget_cents": setup.budget.cents if setup.budget else None,
        "agent_id": setup.agent.id,
        "agent_version": setup.agent.version,
        "environment_id": setup.environment_id,
        "deployment_id": setup.deployment_id,
        "metadata": searchable(setup.metadata),
    }


@lru_cache(maxsize=64)
def _setup(stored: str) -> SessionSetup:
    """A turn reads it several times, and it holds the whole agent."""
    return SessionSetup.model_validate_json(stored)


def _parsed(row: Row[Any]) -> SessionRow:
    setup, standing = _setup(row.setup), Standing.model_validate_json(row.standing)
    times = row.created_at, row.updated_at, row.archived_at
    return SessionRow(row.id, row.primary_thread_id, setup, row.status, standing, row.last_seq, *times, row.started_by)

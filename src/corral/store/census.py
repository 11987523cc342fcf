"""What a database holds, for those who back it up, move it or tidy it."""

from collections.abc import Collection

from sqlalchemy import Connection, func, select

from corral.store.tables import blob_references, placements, secrets, sessions, workspaces
from corral.store.tx import Tx, owned

Wanted = dict[str, set[str]]
"""Digests by workspace."""

_AT_REST = ("idle", "terminated")


def workspace_ids(connection: Connection) -> list[str]:
    return list(connection.scalars(select(workspaces.c.id)))


def blobs_in_use(connection: Connection) -> Wanted:
    wanted: Wanted = {workspace_id: set() for workspace_id in workspace_ids(connection)}
    for row in connection.execute(select(blob_references.c.workspace_id, blob_references.c.digest).distinct()):
        wanted.setdefault(row.workspace_id, set()).add(row.digest)
    return wanted


def session_count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(sessions)).scalar_one()


def sealed_secrets(connection: Connection) -> list[tuple[str, str, bytes]]:
    """Each with its workspace and its owner."""
    return [(row.workspace_id, row.owner_id, row.sealed) for row in connection.execute(select(secrets))]


def quiet_sessions(tx: Tx, since: int, among: Collection[str] | None = None) -> list[str]:
    """Those in which nothing has happened since then."""
    query = select(sessions.c.id).where(owned(sessions), sessions.c.updated_at < since, sessions.c.status.in_(_AT_REST))
    return list(tx.run(query if among is None else query.where(sessions.c.id.in_(among))).scalars())


def has_sandbox(tx: Tx, session_id: str) -> bool:
    query = select(placements.c.hand).where(owned(placements, "session_id"))
    return tx.run(query, the_session_id=session_id).first() is not None

"""Who has the sessions that use this server's resources, and whether they are at work."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from corral.store.tables import sessions
from corral.store.tx import Tx


class Occupancy(NamedTuple):
    owner: str
    """The key that started the session, or else its workspace."""
    in_turn: bool


def of(tx: Tx, ids: Collection[tuple[str, str]]) -> dict[tuple[str, str], Occupancy]:
    """By workspace and session. Those that have been deleted are left out."""
    query = select(*sessions.c["workspace_id", "id", "started_by", "status"]).where(
        sessions.c.workspace_id.in_({workspace_id for workspace_id, _ in ids}),
        sessions.c.id.in_({session_id for _, session_id in ids}),
    )
    return {
        (row.workspace_id, row.id): Occupancy(row.started_by or row.workspace_id, row.status == "running")
        for row in tx.run(query)
    }

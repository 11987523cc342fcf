"""A cluster's hands nodes, and which of them holds each session's files and sandbox."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, delete, select, update

from corral.domain import clock
from corral.domain.errors import Unavailable
from corral.store import placements, sessions
from corral.store.tables import homes, nodes
from corral.store.tx import Tx, owned

_ONE = owned(homes, "session_id")
_GET = (
    select(homes.c.node, homes.c.term, nodes.c.url, nodes.c.seen_at)
    .join(nodes, nodes.c.name == homes.c.node)
    .where(_ONE)
)


@dataclass(frozen=True, slots=True)
class Home:
    node: str
    term: int
    """Rises with each move, so a node can tell that a session has been elsewhere meanwhile."""
    url: str
    seen_at: int


def report(tx: Tx, node: str, url: str, *, draining: bool) -> None:
    """Only the node itself writes its row."""
    row = {"url": url, "seen_at": clock.now(), "draining": draining}
    if not tx.connection.execute(update(nodes).where(nodes.c.name == node).values(row)).rowcount:
        tx.connection.execute(nodes.insert().values(name=node, **row))


def get(tx: Tx, session_id: str) -> Home | None:
    row = tx.run(_GET, the_session_id=session_id).first()
    return Home(row.node, row.term, row.url, row.seen_at) if row else None


def open_nodes(tx: Tx, alive_since: int) -> Sequence[Row[Any]]:
    return tx.connection.execute(select(nodes).where(nodes.c.seen_at >= alive_since, ~nodes.c.draining)).all()


def move(tx: Tx, session_id: str, old: Home | None, alive_since: int) -> Home:
    """Gives the session another home, unless someone has done so since `old` was read."""
    sessions.lock(tx, session_id)
    if (now := get(tx, session_id)) and (old is None or now.term != old.term):
        return now
    if not (candidates := open_nodes(tx, alive_since)):
        raise Unavailable("No hands node is up. Start one with `corral serve --role hands`.")
    chosen = random.choice(candidates)
    home = Home(chosen.name, now.term + 1 if now else 1, chosen.url, chosen.seen_at)
    tx.upsert(homes, session_id=session_id, node=home.node, term=home.term)
    placements.abandon(tx, session_id, but_on=home.node)
    return home


def forget(tx: Tx, session_id: str) -> None:
    tx.run(delete(homes).where(_ONE), the_session_id=session_id)


def at(tx: Tx, node: str) -> set[tuple[str, str]]:
    """The workspace and id of each session, in any workspace."""
    rows = tx.connection.execute(select(homes.c.workspace_id, homes.c.session_id).where(homes.c.node == node))
    return {(row.workspace_id, row.session_id) for row in rows}

"""Where each session's sandbox runs. A row is there for as long as its process may be."""

from dataclasses import asdict, dataclass

from sqlalchemy import delete, select, update

from corral.store import sessions
from corral.store.tables import placements
from corral.store.tx import Tx, owned

_ABANDONED = "abandoned:"
_IS_ABANDONED = placements.c.hand.startswith(_ABANDONED)


@dataclass(frozen=True, slots=True)
class Placement:
    workspace_id: str
    session_id: str
    hand: str
    node: str
    incarnation: str
    pid: int
    started: str


def get(tx: Tx, session_id: str, hand: str) -> Placement | None:
    query = select(placements).where(owned(placements, "session_id", "hand"))
    row = tx.run(query, the_session_id=session_id, the_hand=hand).first()
    return Placement(**row._asdict()) if row else None


def claim(tx: Tx, placement: Placement) -> bool:
    """False if the hand is placed already. Raises `NotFound` if the session has been deleted."""
    sessions.lock(tx, placement.session_id)
    return tx.insert_new(placements, **asdict(placement))


def release(tx: Tx, session_id: str, hand: str, incarnation: str) -> None:
    """Leaves a later incarnation's row alone."""
    statement = delete(placements).where(owned(placements, "session_id", "hand", "incarnation"))
    tx.run(statement, the_session_id=session_id, the_hand=hand, the_incarnation=incarnation)


def abandon(tx: Tx, session_id: str, but_on: str) -> None:
    """Frees the session's hands for another node. The rows stay, so that the old one can still end their processes."""
    elsewhere = owned(placements, "session_id") & (placements.c.node != but_on) & ~_IS_ABANDONED
    tx.run(
        update(placements).where(elsewhere).values(hand=_ABANDONED + placements.c.incarnation),
        the_session_id=session_id,
    )


def on_node(tx: Tx, node: str, *, abandoned: bool = False) -> list[Placement]:
    """Of every workspace."""
    query = select(placements).where(placements.c.node == node, _IS_ABANDONED if abandoned else ~_IS_ABANDONED)
    return [Placement(**row._asdict()) for row in tx.run(query)]

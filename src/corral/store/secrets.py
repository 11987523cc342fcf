"""Sealed secrets. They share one table, so that a change of the sealing key finds them all."""

from sqlalchemy import delete, select

from corral.store.tables import secrets
from corral.store.tx import Tx, owned

_ONE = owned(secrets, "owner_id")
_GET = select(secrets.c.sealed).where(_ONE)


def purpose(workspace_id: str, owner_id: str) -> str:
    return f"secret/{workspace_id}/{owner_id}"


def put(tx: Tx, owner_id: str, sealed: bytes) -> None:
    tx.upsert(secrets, owner_id=owner_id, sealed=sealed)


def get(tx: Tx, owner_id: str) -> bytes | None:
    return tx.run(_GET, the_owner_id=owner_id).scalar()


def erase(tx: Tx, owner_id: str) -> None:
    tx.run(delete(secrets).where(_ONE), the_owner_id=owner_id)

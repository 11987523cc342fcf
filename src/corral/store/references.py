"""Which blobs are in use. A reference commits with the row that needs the blob."""

from collections.abc import Iterable

from sqlalchemy import delete, select

from corral.store.tables import blob_references
from corral.store.tx import Tx, owned


def add(tx: Tx, owner_id: str, digests: Iterable[str]) -> None:
    for digest in digests:
        tx.insert_new(blob_references, owner_id=owner_id, digest=digest)


def drop(tx: Tx, owner_id: str) -> bool:
    """True if the owner had any."""
    statement = delete(blob_references).where(owned(blob_references, "owner_id"))
    return tx.run(statement, the_owner_id=owner_id).rowcount > 0


def in_use(tx: Tx) -> set[str]:
    return set(tx.run(select(blob_references.c.digest).where(owned(blob_references)).distinct()).scalars())

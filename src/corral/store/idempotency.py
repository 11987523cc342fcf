"""Responses kept for requests that carry an `Idempotency-Key`."""

from dataclasses import dataclass

from sqlalchemy import delete, select, update

from corral.domain import clock
from corral.store.tables import idempotency
from corral.store.tx import Tx, owned

LIFETIME = 24 * 3600 * clock.SECOND

_ONE = owned(idempotency, "key_digest")


@dataclass(frozen=True, slots=True)
class Kept:
    request_digest: str
    response: bytes


def claim(tx: Tx, key_digest: str, request_digest: str) -> Kept | None:
    """Returns what an earlier request left. Otherwise the key is this transaction's, which must `keep` a response."""
    now = clock.now()
    tx.run(delete(idempotency).where(owned(idempotency), idempotency.c.expires_at < now))
    if tx.insert_new(idempotency, key_digest=key_digest, request_digest=request_digest, expires_at=now + LIFETIME):
        return None
    row = tx.run(select(idempotency).where(_ONE), the_key_digest=key_digest).one()
    return Kept(row.request_digest, row.response)


def keep(tx: Tx, key_digest: str, response: bytes) -> None:
    tx.run(update(idempotency).where(_ONE).values(response=response), the_key_digest=key_digest)

"""Responses kept for requests that carry an `Idempotency-Key`."""

from sqlalchemy import delete, select, update

from corral.domain import clock
from corral.store.tables import idempotency
from corral.store.tx import Tx, owned

LIFETIME = 24 * 3600 * clock.SECOND

_ONE = owned(idempotency, "key_digest")


def purpose(workspace_id: str, key_digest: str) -> str:
    return f"idempotency/{workspace_id}/{key_digest}"


def claim(tx: Tx, key_digest: str) -> bytes | None:
    """Returns what an earlier request left. Otherwise the key is this transaction's, which must `keep` a response."""
    now = clock.now()
    tx.run(delete(idempotency).where(owned(idempotency), idempotency.c.expires_at < now))
    if tx.insert_new(idempotency, key_digest=key_digest, expires_at=now + LIFETIME):
        return None
    response: bytes = tx.run(select(idempotency.c.response).where(_ONE), the_key_digest=key_digest).scalar_one()
    return response


def kept(tx: Tx, key_digest: str) -> bool:
    query = select(idempotency.c.key_digest).where(_ONE, idempotency.c.expires_at >= clock.now())
    return tx.run(query, the_key_digest=key_digest).first() is not None


def keep(tx: Tx, key_digest: str, response: bytes) -> None:
    tx.run(update(idempotency).where(_ONE).values(response=response), the_key_digest=key_digest)

"""Every sealed value in every workspace, for a change of the sealing key. A new sealed column is listed here."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Column, ColumnElement, and_, select, update

from corral.store import idempotency, secrets, tables
from corral.store.tx import Tx


@dataclass(frozen=True, slots=True)
class Holder:
    key: Column[str]
    value: Column[bytes]
    purpose: Callable[[str, str], str]


HOLDERS = (
    Holder(tables.secrets.c.owner_id, tables.secrets.c.sealed, secrets.purpose),
    Holder(tables.idempotency.c.key_digest, tables.idempotency.c.response, idempotency.purpose),
)


@dataclass(frozen=True, slots=True)
class Place:
    holder: Holder
    workspace_id: str
    key: str

    @property
    def purpose(self) -> str:
        return self.holder.purpose(self.workspace_id, self.key)

    @property
    def row(self) -> ColumnElement[bool]:
        return and_(self.holder.key.table.c.workspace_id == self.workspace_id, self.holder.key == self.key)


def everywhere(tx: Tx) -> list[Place]:
    return [
        Place(holder, row.workspace_id, row.key)
        for holder in HOLDERS
        for row in tx.run(select(holder.key.table.c.workspace_id, holder.key.label("key")))
    ]


def lock(tx: Tx, place: Place) -> bytes | None:
    return tx.run(select(place.holder.value).where(place.row).with_for_update()).scalar()


def replace(tx: Tx, place: Place, value: bytes) -> None:
    column = place.holder.value
    tx.connection.execute(update(column.table).where(place.row).values({column: value}))

"""Plain resources. They share one table, and one way of being found, listed and archived."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from sqlalchemy import Row, Select, bindparam, delete, select

from corral.domain import clock, json
from corral.domain.errors import NotFound
from corral.domain.resources.common import Record
from corral.store.paging import Listing, Slice, by_age, searchable
from corral.store.prepared import Prepared
from corral.store.tables import records
from corral.store.tx import Tx, owned

R = TypeVar("R", bound=Record)

TOPIC = "records"

_ONE = owned(records, "kind", "id")
_BODY = select(records.c.body).where(_ONE)
_GET = Prepared(_BODY)
_LOCK = Prepared(_BODY.with_for_update())
_SHARE = Prepared(_BODY.with_for_update(read=True))
_IN_ORDER = select(records.c.body).order_by(records.c.parent_id, records.c.created_at, records.c.id)
_UNDER_ONE = Prepared(_IN_ORDER.where(owned(records, "kind", "parent_id")))
_UNDER = _IN_ORDER.where(owned(records, "kind"), records.c.parent_id.in_(bindparam("parent_ids", expanding=True)))


@dataclass(frozen=True, slots=True)
class Change:
    """What the topic's listeners and the store's observers get."""

    verb: str
    record: Record


def put(tx: Tx, record: R, *, verb: str = "updated") -> R:
    """`verb` names the change to a record that exists already."""
    row = {
        "kind": record.kind,
        "id": record.key,
        "parent_id": record.parent_id,
        "created_at": clock.to_micros(record.listed_at),
        "archived_at": record.archived_at and clock.to_micros(record.archived_at),
        "name": json.text(getattr(record, "name", None)),
        "metadata": searchable(getattr(record, "metadata", {})),
        "body": record.model_dump_json(),
    }
    if tx.insert_new(records, **row, created_by=tx.key_id):
        verb = "created"
    else:
        tx.upsert(records, **row)
    tx.signal(TOPIC, Change(verb, record))
    return record


def get(tx: Tx, kind: type[R], key: str) -> R:
    return _one(kind, key, tx.first(_GET, the_kind=kind.kind, the_id=key))


def lock(tx: Tx, kind: type[R], key: str) -> R:
    """Gets a record in order to change it."""
    return _one(kind, key, tx.first(_LOCK, the_kind=kind.kind, the_id=key))


def share(tx: Tx, kind: type[R], key: str) -> R:
    """Gets a record in order to refer to it: it is neither changed nor deleted before this transaction ends."""
    return _one(kind, key, tx.first(_SHARE, the_kind=kind.kind, the_id=key))


def archive(tx: Tx, kind: type[R], key: str) -> R:
    record = lock(tx, kind, key)
    if record.archived_at:
        return record
    now = clock.to_datetime(clock.now())
    return put(tx, record.model_copy(update={"archived_at": now, "updated_at": now}), verb="archived")


def remove(tx: Tx, record: Record) -> None:
    tx.run(delete(records).where(_ONE), the_kind=record.kind, the_id=record.key)
    tx.signal(TOPIC, Change("deleted", record))


def state(tx: Tx, kind: str, key: str) -> Literal["missing", "archived", "active"]:
    """For a caller that does not have the record's class, as when it is another feature's."""
    row = tx.run(select(records.c.archived_at).where(_ONE), the_kind=kind, the_id=key).first()
    return "missing" if row is None else "archived" if row.archived_at else "active"


def act_for_creator(tx: Tx, kind: str, key: str) -> None:
    """For work that a record asks for later, when no key is calling: the key that made the record pays."""
    if tx.key_id is None:
        tx.key_id = tx.run(select(records.c.created_by).where(_ONE), the_kind=kind, the_id=key).scalar()


def under(tx: Tx, kind: type[R], parent_ids: Sequence[str]) -> list[R]:
    """All that these parents have, archived or not. Each one's come oldest first."""
    if len(parent_ids) == 1:
        rows = tx.rows(_UNDER_ONE, the_kind=kind.kind, the_parent_id=parent_ids[0])
    else:
        rows = tx.run(_UNDER, the_kind=kind.kind, parent_ids=list(parent_ids)).all()
    return [kind.model_validate_json(row.body) for row in rows]


def page(tx: Tx, kind: type[R], listing: Listing, *, parent_id: str | None = "", name: str | None = None) -> Slice[R]:
    """With a `parent_id` of None, under any parent or none."""
    conditions = [records.c.kind == kind.kind]
    if parent_id is not None:
        conditions.append(records.c.parent_id == parent_id)
    if name is not None:
        conditions.append(records.c.name == json.text(name))
    return by_age(tx, records, listing, *conditions).map(lambda row: kind.model_validate_json(row.body))


def parents_of(kind: type[Record], name: str) -> Select[Any]:
    """A subquery: the ids of the parents that have a record of this name."""
    named = records.c.kind == kind.kind, records.c.name == json.text(name)
    return select(records.c.parent_id).where(owned(records), *named)


def _one(kind: type[R], key: str, row: Row[Any] | None) -> R:
    if row is None:
        raise NotFound(f"There is no {kind.kind.replace('_', ' ')} {key[:100]!r}.")
    return kind.model_validate_json(row.body)

"""Lists in pages. A cursor names a row's place in the order, so a list that changes skips and repeats nothing."""

import base64
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import Field, StringConstraints
from sqlalchemy import ColumnElement, Row, Table, func, literal, select, tuple_

from corral.domain import json
from corral.domain.errors import Invalid
from corral.domain.wire import Wire
from corral.store.tx import Tx, owned

T = TypeVar("T")
U = TypeVar("U")

Order = Literal["asc", "desc"]


class Cursor(Wire):
    order: Order
    at: Annotated[int, Field(ge=0, lt=2**63)]
    id: Annotated[str, StringConstraints(pattern=r"^[\w@-]*$")] = ""
    backward: bool = False

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(self.model_dump_json(exclude_defaults=True).encode()).decode().rstrip("=")


@dataclass(frozen=True, slots=True)
class Period:
    """Both ends are included."""

    first: int | None = None
    last: int | None = None

    def on(self, column: ColumnElement[int]) -> Iterator[ColumnElement[bool]]:
        if self.first is not None:
            yield column >= self.first
        if self.last is not None:
            yield column <= self.last


@dataclass(frozen=True, slots=True)
class Listing:
    """What a caller asks of any list."""

    limit: int
    page: str | None = None
    order: Order = "desc"
    period: Period = Period()
    include_archived: bool = False
    metadata: Mapping[str, str] = field(default_factory=dict)

    def cursor(self) -> Cursor | None:
        if not self.page:
            return None
        try:
            cursor = Cursor.model_validate_json(base64.urlsafe_b64decode(self.page + "=="))
        except ValueError:
            raise Invalid("page: not a cursor from this list") from None
        if cursor.order != self.order:
            raise Invalid(f"page: this cursor goes with order={cursor.order}")
        return cursor


@dataclass(frozen=True, slots=True)
class Slice(Generic[T]):
    items: list[T]
    next_page: str | None = None
    prev_page: str | None = None

    def map(self, convert: Callable[[T], U]) -> "Slice[U]":
        return Slice([convert(item) for item in self.items], self.next_page, self.prev_page)


def by_age(tx: Tx, table: Table, listing: Listing, *conditions: ColumnElement[bool]) -> Slice[Row[Any]]:
    cursor = listing.cursor()
    backward = cursor is not None and cursor.backward
    rising = (listing.order == "asc") != backward
    columns = (table.c.created_at, table.c.id)
    query = select(table).where(owned(table), *conditions, *_filters(table, listing))
    if cursor:
        place, mark = tuple_(*columns), tuple_(literal(cursor.at, table.c.created_at.type), literal(cursor.id))
        query = query.where(place > mark if rising else place < mark)
    query = query.order_by(*(column if rising else column.desc() for column in columns)).limit(listing.limit + 1)
    found = list(tx.run(query))
    rows, more = found[: listing.limit], len(found) > listing.limit
    if not rows:
        return Slice([])
    if backward:
        rows.reverse()
    before, after = (more, True) if backward else (cursor is not None, more)
    first, last = rows[0], rows[-1]
    return Slice(
        rows,
        next_page=str(Cursor(order=listing.order, at=last.created_at, id=last.id)) if after else None,
        prev_page=str(Cursor(order=listing.order, at=first.created_at, id=first.id, backward=True)) if before else None,
    )


def _filters(table: Table, listing: Listing) -> Iterator[ColumnElement[bool]]:
    yield from listing.period.on(table.c.created_at)
    if "archived_at" in table.c and not listing.include_archived:
        yield table.c.archived_at.is_(None)
    for key, value in listing.metadata.items():
        pair = f",{json.text(key)}:{json.text(value)},"
        yield func.replace(table.c.metadata, pair, "") != table.c.metadata  # LIKE ignores case on SQLite.


def searchable(metadata: Mapping[str, str]) -> str:
    """The form in which a row holds its metadata for `Listing.metadata`: each pair between commas."""
    return f",{json.text(metadata)[1:-1]},"

"""The query strings of lists."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, model_validator

from corral.domain import clock
from corral.domain.resources.common import Page
from corral.domain.wire import Wire
from corral.store.paging import Listing, Order, Period, Slice

T = TypeVar("T")

_METADATA_FILTER = re.compile(r"metadata\[(.+)\]", re.DOTALL)


class CommonQuery(Wire):
    beta: bool = Field(False, description="Older SDKs send this. It changes nothing.")
    include: Literal["corral"] | None = Field(None, description="Adds Corral's own events and fields.")


class PageQuery(CommonQuery):
    limit: Annotated[int, Field(ge=1, le=100)] = 20
    page: str | None = None

    def listing(self, order: Order = "desc") -> Listing:
        return Listing(self.limit, self.page, order)


class PeriodQuery(PageQuery):
    after: datetime | None = Field(None, alias="created_at[gt]")
    since: datetime | None = Field(None, alias="created_at[gte]")
    before: datetime | None = Field(None, alias="created_at[lt]")
    until: datetime | None = Field(None, alias="created_at[lte]")

    def listing(self, order: Order = "desc") -> Listing:
        first = [micros(moment) + step for moment, step in ((self.after, 1), (self.since, 0)) if moment]
        last = [micros(moment) - step for moment, step in ((self.before, 1), (self.until, 0)) if moment]
        return replace(super().listing(order), period=Period(max(first, default=None), min(last, default=None)))


class ResourceQuery(PeriodQuery):
    include_archived: bool = False
    metadata: Any = Field(None, description="As `metadata[KEY]=VALUE`: only those that have this pair.")

    @model_validator(mode="before")
    @classmethod
    def _gather_metadata(cls, fields: dict[str, Any]) -> dict[str, Any]:
        pairs = {name: match[1] for name in fields if (match := _METADATA_FILTER.fullmatch(name))}
        if fields.get("metadata") is not None or any(isinstance(fields[name], list) for name in pairs):
            raise ValueError("give each metadata filter once, as metadata[KEY]=VALUE")
        others = {name: value for name, value in fields.items() if name not in pairs}
        return others | {"metadata": {key: fields[name] for name, key in pairs.items()}}

    def listing(self, order: Order = "desc") -> Listing:
        return replace(super().listing(order), include_archived=self.include_archived, metadata=self.metadata)


class NamedQuery(ResourceQuery):
    name: str | None = None


def page_of(found: Slice[T]) -> Page[T]:
    return Page(data=found.items, next_page=found.next_page)


def micros(moment: datetime) -> int:
    """A time in a query, which is UTC unless it says otherwise, brought within the range that the clock has."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return min(max(0, clock.to_micros(aware)), clock.LAST)

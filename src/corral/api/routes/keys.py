from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from corral.api.auth import needs
from corral.api.caller import Caller, Who
from corral.api.queries import CommonQuery, PageQuery, micros, page_of
from corral.api.routing import router
from corral.domain import clock
from corral.domain.errors import Invalid, Unavailable
from corral.domain.resources.common import Page
from corral.domain.resources.keys import Grouping, Key, KeyParams, NewKey, UsageReport
from corral.operations import caps
from corral.store import Tx, keys, spending
from corral.store.paging import Period

routes = router("/v1", "Keys and usage")


class KeyQuery(PageQuery):
    include_revoked: bool = False


class UsageQuery(CommonQuery):
    by: Grouping = "key"
    since: datetime | None = Field(None, description="Rounded down to the hour. Default: the start of this month.")
    until: datetime | None = Field(None, description="The hours that begin before this are counted.")
    key_id: str | None = None
    agent_id: str | None = None


@routes.post("/keys", response_model=NewKey)
@needs("admin")
async def create_key(who: Who, params: KeyParams | None = None) -> Response:
    return await who.commit(lambda tx: keys.issue(tx, params or KeyParams()))


@routes.get("/keys", response_model=Page[Key])
@needs("admin")
async def list_keys(who: Who, query: Annotated[KeyQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(keys.page(tx, query.listing(), include_revoked=query.include_revoked)))


@routes.get("/keys/self", response_model=Key)
async def get_own_key(who: Who) -> Response:
    return await who.show(lambda tx: keys.get(tx, who.key_id))


@routes.get("/keys/{key_id}", response_model=Key)
@needs("admin")
async def get_key(who: Who, key_id: str) -> Response:
    return await who.show(lambda tx: keys.get(tx, key_id))


@routes.post("/keys/{key_id}", response_model=Key)
@needs("admin")
async def update_key(who: Who, key_id: str, params: KeyParams) -> Response:
    return await _change(who, lambda tx: caps.update_key(tx, key_id, params))


@routes.post("/keys/{key_id}/revoke", response_model=Key)
@needs("admin")
async def revoke_key(who: Who, key_id: str) -> Response:
    return await _change(who, lambda tx: keys.revoke(tx, key_id))


@routes.get("/usage")
async def report_usage(who: Who, query: Annotated[UsageQuery, Query()]) -> UsageReport:
    first = micros(query.since) if query.since else spending.month_start()
    first -= first % spending.HOUR
    if query.until and micros(query.until) <= first:
        raise Invalid("until: it must be after `since`, which is the start of this month unless you give it")
    period = Period(first, micros(query.until) - 1 if query.until else None)
    only = query.model_dump(include={"key_id", "agent_id"}, exclude_none=True)
    with suppress(Unavailable):  # With a full disk, the report lacks only the turns that are under way.
        await who.core.store.write(who.workspace_id, spending.settle)
    rows, total = await who.read(lambda tx: spending.report(tx, query.by, period, **only))
    return UsageReport(by=query.by, since=clock.to_datetime(first), until=query.until, data=rows, total=total)


async def _change(who: Caller, change: Callable[[Tx], Key]) -> Response:
    response = await who.commit(change)
    who.core.keyring.forget()
    return response

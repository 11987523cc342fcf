from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from corral.api.caller import Who
from corral.api.queries import PageQuery, PeriodQuery, page_of
from corral.api.routing import router
from corral.domain.resources.common import Page
from corral.domain.resources.memories import ApiActor
from corral.features.dreams import changes, dreams, schedules
from corral.features.dreams.models import (
    Applied,
    Diff,
    Dream,
    DreamCreate,
    DreamSchedule,
    ScheduleCreate,
    ScheduleDeleted,
    Status,
    StoredDream,
)
from corral.store import records
from corral.store.paging import Listing

routes = router("/v1", "Dreams")


class DreamQuery(PeriodQuery):
    include_archived: bool = False
    statuses: list[Status] = Field(default_factory=list, alias="statuses[]")


@routes.post("/dreams", response_model=Dream)
async def create_dream(who: Who, params: DreamCreate) -> Response:
    return await who.commit(lambda tx: dreams.shown(tx, dreams.create(tx, who.core.models, params)))


@routes.get("/dreams", response_model=Page[Dream])
async def list_dreams(who: Who, query: Annotated[DreamQuery, Query()]) -> Response:
    listing = Listing(query.limit, query.page, "desc", query.listing().period, query.include_archived)
    return await who.show(lambda tx: page_of(dreams.page(tx, listing, query.statuses)))


@routes.get("/dreams/{dream_id}", response_model=Dream)
async def get_dream(who: Who, dream_id: str) -> Response:
    return await who.show(lambda tx: dreams.shown(tx, records.get(tx, StoredDream, dream_id)))


@routes.post("/dreams/{dream_id}/cancel", response_model=Dream)
async def cancel_dream(who: Who, dream_id: str) -> Response:
    return await who.commit(lambda tx: dreams.shown(tx, dreams.cancel(tx, dream_id)))


@routes.post("/dreams/{dream_id}/archive", response_model=Dream)
async def archive_dream(who: Who, dream_id: str) -> Response:
    return await who.commit(lambda tx: dreams.shown(tx, dreams.archive(tx, dream_id)))


@routes.get("/dreams/{dream_id}/diff")
async def diff_dream(who: Who, dream_id: str) -> Diff:
    """What the dream has changed so far, with the events that it cites."""
    return await changes.diff(who.core.store, who.workspace_id, dream_id)


@routes.post("/dreams/{dream_id}/apply", response_model=Applied)
async def apply_dream(who: Who, dream_id: str) -> Response:
    """Makes the dream's changes in the store that it read."""
    return await who.commit(
        lambda tx: changes.apply(tx, records.lock(tx, StoredDream, dream_id), ApiActor(api_key_id=who.key_id))
    )


@routes.post("/dream_schedules", response_model=DreamSchedule)
async def put_dream_schedule(who: Who, params: ScheduleCreate) -> Response:
    """Replaces the store's schedule, if it has one."""
    return await who.commit(lambda tx: schedules.put(tx, who.core.models, params))


@routes.get("/dream_schedules", response_model=Page[DreamSchedule])
async def list_dream_schedules(who: Who, query: Annotated[PageQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(records.page(tx, DreamSchedule, query.listing())))


@routes.get("/dream_schedules/{schedule_id}", response_model=DreamSchedule)
async def get_dream_schedule(who: Who, schedule_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, DreamSchedule, schedule_id))


@routes.delete("/dream_schedules/{schedule_id}", response_model=ScheduleDeleted)
async def delete_dream_schedule(who: Who, schedule_id: str) -> Response:
    return await who.commit(lambda tx: schedules.delete(tx, schedule_id))

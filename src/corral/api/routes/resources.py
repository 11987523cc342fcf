from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from corral.api.caller import Who
from corral.api.queries import PageQuery, page_of
from corral.api.routing import router
from corral.domain.resources.common import Page
from corral.domain.resources.session_resources import (
    FileResource,
    Resource,
    ResourceDeleted,
    ResourceParams,
    SessionResource,
    TokenRotation,
)
from corral.operations import resources
from corral.store import Tx, records, sessions

routes = router("/v1/sessions/{session_id}/resources", "Session resources")


class ResourcesQuery(PageQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] = 1000


@routes.post("", response_model=FileResource)
async def add_resource(who: Who, session_id: str, params: ResourceParams) -> Response:
    response = await who.commit(lambda tx: resources.add(tx, session_id, params).shown())
    await who.core.mounts.sync(who.workspace_id, session_id)
    return response


@routes.get("", response_model=Page[Resource])
async def list_resources(who: Who, session_id: str, query: Annotated[ResourcesQuery, Query()]) -> Response:
    def page(tx: Tx) -> Page[Resource]:
        found = records.page(tx, SessionResource, query.listing("asc"), parent_id=sessions.get(tx, session_id).id)
        return page_of(found.map(SessionResource.shown))

    return await who.show(page)


@routes.get("/{resource_id}", response_model=Resource)
async def get_resource(who: Who, session_id: str, resource_id: str) -> Response:
    return await who.show(lambda tx: resources.get(tx, session_id, resource_id).shown())


@routes.post("/{resource_id}", response_model=Resource)
async def update_resource(who: Who, session_id: str, resource_id: str, params: TokenRotation) -> Response:
    sealer, token = who.core.sealer, params.authorization_token
    return await who.commit(lambda tx: resources.rotate(tx, sealer, session_id, resource_id, token).shown())


@routes.delete("/{resource_id}", response_model=ResourceDeleted)
async def delete_resource(who: Who, session_id: str, resource_id: str) -> Response:
    response = await who.commit(lambda tx: resources.remove(tx, session_id, resource_id))
    await who.core.mounts.sync(who.workspace_id, session_id)
    return response

from typing import Annotated

from fastapi import Query, Response

from corral.api.caller import Who
from corral.api.queries import NamedQuery, page_of
from corral.api.routing import router
from corral.domain.resources.common import Page
from corral.domain.resources.environments import Environment, EnvironmentCreate, EnvironmentDeleted, EnvironmentUpdate
from corral.operations import environments
from corral.store import records

routes = router("/v1/environments", "Environments")


@routes.post("", response_model=Environment)
async def create_environment(who: Who, params: EnvironmentCreate) -> Response:
    return await who.commit(lambda tx: environments.create(tx, params))


@routes.get("", response_model=Page[Environment])
async def list_environments(who: Who, query: Annotated[NamedQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(records.page(tx, Environment, query.listing(), name=query.name)))


@routes.get("/{environment_id}", response_model=Environment)
async def get_environment(who: Who, environment_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, Environment, environment_id))


@routes.post("/{environment_id}", response_model=Environment)
async def update_environment(who: Who, environment_id: str, params: EnvironmentUpdate) -> Response:
    return await who.commit(lambda tx: environments.update(tx, environment_id, params))


@routes.post("/{environment_id}/archive", response_model=Environment)
async def archive_environment(who: Who, environment_id: str) -> Response:
    return await who.commit(lambda tx: records.archive(tx, Environment, environment_id))


@routes.delete("/{environment_id}", response_model=EnvironmentDeleted)
async def delete_environment(who: Who, environment_id: str) -> Response:
    return await who.commit(lambda tx: environments.delete(tx, environment_id))

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from corral.api.caller import Who
from corral.api.queries import NamedQuery, PeriodQuery, page_of
from corral.api.routing import router
from corral.domain.errors import Invalid
from corral.domain.resources.common import Page
from corral.features.deployments import launch, lifecycle, runs
from corral.features.deployments.models import (
    Deployment,
    DeploymentCreate,
    DeploymentUpdate,
    PausedByRequest,
    Run,
    Status,
    TriggerType,
)
from corral.features.deployments.stored import Stored, StoredRun, labels
from corral.store import Tx, records

deployment_routes = router("/v1/deployments", "Deployments")
run_routes = router("/v1/deployment_runs", "Deployments")

_OF_NO_CONCERN_TO_SESSIONS = {"name", "description", "metadata", "schedule", "overlap"}


class DeploymentQuery(NamedQuery):
    agent_id: str | None = None
    status: Status | None = None


class RunQuery(PeriodQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] = 20
    deployment_id: str | None = None
    trigger_type: TriggerType | None = None
    has_error: bool | None = None


@deployment_routes.post("", response_model=Deployment)
async def create_deployment(who: Who, params: DeploymentCreate) -> Response:
    if earlier := await who.repeated():
        return earlier
    start = await launch.prepare(who.core, who.workspace_id, params)

    def create(tx: Tx) -> Deployment:
        launch.rehearse(tx, start)
        return lifecycle.create(tx, who.core.sealer, params).shown()

    return await who.commit(create)


@deployment_routes.get("", response_model=Page[Deployment])
async def list_deployments(who: Who, query: Annotated[DeploymentQuery, Query()]) -> Response:
    if query.status and query.include_archived:
        raise Invalid("status: cannot be combined with include_archived")
    listing = replace(query.listing(), metadata=labels(query.metadata, query.status))
    return await who.show(
        lambda tx: page_of(
            records.page(tx, Stored, listing, parent_id=query.agent_id, name=query.name).map(Stored.shown)
        )
    )


@deployment_routes.get("/{deployment_id}", response_model=Deployment)
async def get_deployment(who: Who, deployment_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, Stored, deployment_id).shown())


@deployment_routes.post("/{deployment_id}", response_model=Deployment)
async def update_deployment(who: Who, deployment_id: str, params: DeploymentUpdate) -> Response:
    if earlier := await who.repeated():
        return earlier
    start = None
    if params.model_fields_set - _OF_NO_CONCERN_TO_SESSIONS:
        plan = await who.read(lambda tx: lifecycle.revised(records.get(tx, Stored, deployment_id), params))
        start = await launch.prepare(who.core, who.workspace_id, plan)

    def update(tx: Tx) -> Deployment:
        if start:
            launch.rehearse(tx, start)
        return lifecycle.update(tx, who.core.sealer, deployment_id, params).shown()

    return await who.commit(update)


@deployment_routes.post("/{deployment_id}/pause", response_model=Deployment)
async def pause_deployment(who: Who, deployment_id: str) -> Response:
    return await who.commit(lambda tx: lifecycle.pause(tx, deployment_id, PausedByRequest()).shown())


@deployment_routes.post("/{deployment_id}/unpause", response_model=Deployment)
async def unpause_deployment(who: Who, deployment_id: str) -> Response:
    return await who.commit(lambda tx: lifecycle.unpause(tx, deployment_id).shown())


@deployment_routes.post("/{deployment_id}/archive", response_model=Deployment)
async def archive_deployment(who: Who, deployment_id: str) -> Response:
    return await who.commit(lambda tx: lifecycle.archive(tx, deployment_id).shown())


@deployment_routes.post("/{deployment_id}/run", response_model=Run)
async def run_deployment(who: Who, deployment_id: str) -> Response:
    return await who.repeated() or await who.commit(await runs.by_hand(who.core, who.workspace_id, deployment_id))


@run_routes.get("", response_model=Page[Run])
async def list_runs(who: Who, query: Annotated[RunQuery, Query()]) -> Response:
    filters = query.model_dump(include={"trigger_type", "has_error"}, exclude_none=True)
    listing = replace(query.listing(), metadata={name: str(value) for name, value in filters.items()})
    return await who.show(
        lambda tx: page_of(records.page(tx, StoredRun, listing, parent_id=query.deployment_id).map(StoredRun.shown))
    )


@run_routes.get("/{run_id}", response_model=Run)
async def get_run(who: Who, run_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, StoredRun, run_id).shown())

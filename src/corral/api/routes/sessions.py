from collections.abc import Callable
from dataclasses import fields
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from corral.api import confinement, rendering
from corral.api.caller import Caller, Who
from corral.api.queries import ResourceQuery
from corral.api.routing import router
from corral.domain.resources.common import TwoWayPage, Version
from corral.domain.resources.session_params import SessionCreate, SessionUpdate
from corral.domain.resources.sessions import Session, SessionDeleted, Status
from corral.operations import budgets, resources, sessions
from corral.operations.intake import take_in
from corral.store import Quick, Tx
from corral.store import sessions as rows
from corral.store.paging import Order
from corral.store.session_states import State

routes = router("/v1/sessions", "Sessions")


class SessionQuery(ResourceQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] = 20
    order: Order = "desc"
    agent_id: str | None = None
    agent_version: Version | None = None
    statuses: list[Status] = Field(default_factory=list, alias="statuses[]")
    id_prefix: str | None = None
    deployment_id: str | None = None
    memory_store_id: str | None = None
    started_by: str | None = Field(None, description="The id of an API key.")
    state: State | None = Field(None, description="`waiting` is for an approval, a result, an answer or more budget.")
    search: Annotated[str, Field(max_length=200, description="Part of a title, an id or metadata.")] | None = None


def rendered(who: Caller, operation: Callable[[Tx], rows.SessionRow]) -> Callable[[Tx], Session]:
    def render(tx: Tx) -> Session:
        row = operation(tx)
        session = rendering.session(tx, row, resources.of(tx, row.id), extensions=who.extensions)
        return confinement.narrowed(who, session)

    return render


@routes.post("", response_model=Session)
async def create_session(who: Who, params: SessionCreate) -> Response:
    events = await take_in(who.core.sources, who.workspace_id, params.initial_events)
    models, sealer = who.core.models, who.core.sealer
    if params.budget or who.is_capped:
        agent = await who.read(lambda tx: sessions.chosen_agent(tx, models, params.agent))
        await budgets.require_prices(models, agent.models)
    return await who.commit(Quick(rendered(who, lambda tx: sessions.create(tx, models, sealer, params, events))))


@routes.get("", response_model=TwoWayPage[Session])
async def list_sessions(who: Who, query: Annotated[SessionQuery, Query()]) -> Response:
    only = rows.Filter(**{field.name: getattr(query, field.name) for field in fields(rows.Filter)})

    def page(tx: Tx) -> TwoWayPage[Session]:
        found = rows.page(tx, query.listing(query.order), only)
        attached = resources.of_each(tx, [row.id for row in found.items])
        data = [rendering.session(tx, row, attached[row.id], extensions=who.extensions) for row in found.items]
        return TwoWayPage(data=data, next_page=found.next_page, prev_page=found.prev_page)

    return await who.show(page)


@routes.get("/{session_id}", response_model=Session)
async def get_session(who: Who, session_id: str) -> Response:
    return await who.show(rendered(who, lambda tx: rows.get(tx, session_id)))


@routes.post("/{session_id}", response_model=Session)
async def update_session(who: Who, session_id: str, params: SessionUpdate) -> Response:
    return await who.commit(rendered(who, lambda tx: sessions.update(tx, who.core.models, session_id, params)))


@routes.post("/{session_id}/archive", response_model=Session)
async def archive_session(who: Who, session_id: str) -> Response:
    return await who.commit(Quick(rendered(who, lambda tx: sessions.archive(tx, session_id))))


@routes.delete("/{session_id}", response_model=SessionDeleted)
async def delete_session(who: Who, session_id: str) -> Response:
    return await who.commit(lambda tx: sessions.delete(tx, session_id))

from typing import Annotated

from fastapi import Query, Response

from corral.api.caller import Who
from corral.api.queries import CommonQuery, NamedQuery, PageQuery, page_of
from corral.api.routing import router
from corral.domain.resources.agents import Agent, AgentCreate, AgentUpdate
from corral.domain.resources.common import Page, Version
from corral.operations import agents
from corral.store import records

routes = router("/v1/agents", "Agents")


class VersionQuery(CommonQuery):
    version: Version | None = None


@routes.post("", response_model=Agent)
async def create_agent(who: Who, params: AgentCreate) -> Response:
    return await who.commit(lambda tx: agents.create(tx, params))


@routes.get("", response_model=Page[Agent])
async def list_agents(who: Who, query: Annotated[NamedQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(records.page(tx, Agent, query.listing(), name=query.name)))


@routes.get("/{agent_id}", response_model=Agent)
async def get_agent(who: Who, agent_id: str, query: Annotated[VersionQuery, Query()]) -> Response:
    return await who.show(lambda tx: agents.get(tx, agent_id, query.version))


@routes.post("/{agent_id}", response_model=Agent)
async def update_agent(who: Who, agent_id: str, params: AgentUpdate) -> Response:
    return await who.commit(lambda tx: agents.update(tx, agent_id, params))


@routes.post("/{agent_id}/archive", response_model=Agent)
async def archive_agent(who: Who, agent_id: str) -> Response:
    return await who.commit(lambda tx: records.archive(tx, Agent, agent_id))


@routes.get("/{agent_id}/versions", response_model=Page[Agent])
async def list_agent_versions(who: Who, agent_id: str, query: Annotated[PageQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(agents.versions(tx, agent_id, query.listing())))

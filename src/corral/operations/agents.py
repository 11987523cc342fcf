"""Making and changing agents."""

from functools import partial
from typing import Any, TypeVar

from corral.brain.policies import check_policy
from corral.domain import clock
from corral.domain.errors import Conflict, Invalid, NotFound, Unsupported
from corral.domain.ids import new_id
from corral.domain.resources.agents import (
    Agent,
    AgentChanges,
    AgentCreate,
    AgentDefinition,
    AgentUpdate,
    AgentVersion,
    AwsRole,
    ModelConfig,
)
from corral.domain.resources.common import patched
from corral.domain.resources.tools import (
    WEB_TOOLS,
    AgentToolset,
    CustomTool,
    McpToolset,
    SomeTools,
    WebFetchConfig,
    require_distinct,
)
from corral.operations import rosters, skills
from corral.store import Tx, records
from corral.store.paging import Listing, Slice

A = TypeVar("A", bound=AgentDefinition)


def create(tx: Tx, params: AgentCreate) -> Agent:
    skills.require_existing(tx, params.skills or ())
    now = clock.utcnow()
    blank = Agent(
        id=new_id("agent"),
        version=1,
        name=params.name,
        model=params.model,
        metadata=params.metadata,
        created_at=now,
        updated_at=now,
    )
    return _save(tx, _with_team(tx, changed(blank, params), params))


def get(tx: Tx, agent_id: str, version: int | None = None) -> Agent:
    agent = records.get(tx, Agent, agent_id)
    if version is None or version == agent.version:
        return agent
    if version > agent.version:
        raise NotFound(f"Agent {agent_id} has no version {version}: its latest is {agent.version}.")
    return _as_archived(records.get(tx, AgentVersion, AgentVersion.key_of(agent_id, version)), agent)


def versions(tx: Tx, agent_id: str, listing: Listing) -> Slice[Agent]:
    agent = records.get(tx, Agent, agent_id)
    return records.page(tx, AgentVersion, listing, parent_id=agent_id).map(lambda past: _as_archived(past, agent))


def update(tx: Tx, agent_id: str, params: AgentUpdate) -> Agent:
    agent = records.lock(tx, Agent, agent_id)
    if agent.archived_at:
        raise Invalid(f"Agent {agent_id} is archived, so it cannot be changed.")
    if params.version not in (None, agent.version):
        raise Conflict(f"version: the agent is at version {agent.version}, not {params.version}. Read it again.")
    skills.require_existing(tx, params.skills or ())
    new = _with_team(tx, changed(agent, params), params)
    new = new.model_copy(update={"metadata": patched(agent.metadata, params.metadata)})
    if new == agent:
        return agent
    now = clock.to_datetime(max(clock.now(), clock.to_micros(agent.updated_at) + 1))
    team = rosters.with_self_at(new.multiagent, agent.id, agent.version + 1)
    return _save(tx, new.model_copy(update={"version": agent.version + 1, "updated_at": now, "multiagent": team}))


def changed(agent: A, changes: AgentChanges) -> A:
    """Applies the fields that were given, and checks the agent as a whole."""
    given = changes.model_fields_set & AgentDefinition.model_fields.keys()
    fields = {name: getattr(changes, name) or _cleared(name) for name in given}
    if model := fields.get("model"):
        fields["model"] = _keeping_effort(model, agent.model)
    new = agent.model_copy(update=fields)
    _check(new)
    return new


def _with_team(tx: Tx, agent: Agent, params: AgentCreate | AgentUpdate) -> Agent:
    if "multiagent" not in params.model_fields_set:
        return agent
    return agent.model_copy(update={"multiagent": rosters.saved(params.multiagent, agent, partial(get, tx))})


def _cleared(name: str) -> Any:
    field = AgentDefinition.model_fields[name]
    if field.is_required():
        raise Invalid(f"{name}: cannot be cleared")
    return field.get_default(call_default_factory=True)


def _keeping_effort(new: ModelConfig, old: ModelConfig) -> ModelConfig:
    keep = new.id == old.id and "effort" not in new.model_fields_set
    return new.model_copy(update={"effort": old.effort}) if keep else new


def _check(agent: AgentDefinition) -> None:
    if isinstance(agent.execution_identity, AwsRole):
        raise Unsupported("aws_role identities")
    if agent.context and agent.context.policy:
        check_policy(agent.context.policy)
    _check_nothing_repeats(agent)
    _check_mcp(agent)
    _check_url_sources(agent)


def _check_nothing_repeats(agent: AgentDefinition) -> None:
    toolsets = [tool for tool in agent.tools if isinstance(tool, McpToolset)]
    try:
        require_distinct((server.name for server in agent.mcp_servers), "mcp_servers: the name")
        require_distinct((tool.type for tool in agent.tools if isinstance(tool, AgentToolset)), "tools: toolset")
        require_distinct((tool.name for tool in agent.tools if isinstance(tool, CustomTool)), "tools: custom tool")
        require_distinct((toolset.mcp_server_name for toolset in toolsets), "tools: the mcp_toolset for")
        for toolset in toolsets:
            require_distinct((config.name for config in toolset.configs), "tools: the MCP tool")
    except ValueError as error:
        raise Invalid(str(error)) from None


def _check_mcp(agent: AgentDefinition) -> None:
    servers = [server.name for server in agent.mcp_servers]
    attached = [tool.mcp_server_name for tool in agent.tools if isinstance(tool, McpToolset)]
    if unknown := [name for name in attached if name not in servers]:
        raise Invalid(f"tools: an mcp_toolset names {unknown[0]!r}, which is not in mcp_servers")
    if unused := [name for name in servers if name not in attached]:
        raise Invalid(f"mcp_servers: {unused[0]!r} needs an mcp_toolset in tools")


def _check_url_sources(agent: AgentDefinition) -> None:
    """A misspelt name in an `except` list would quietly let that tool's URLs through."""
    fetch = agent.toolset and agent.toolset.config("web_fetch")
    if not (isinstance(fetch, WebFetchConfig) and (sources := fetch.url_sources)):
        return
    custom = tuple(tool.name for tool in agent.tools if isinstance(tool, CustomTool))
    for source, known in ((sources.client_tool_results, custom), (sources.server_tool_results, WEB_TOOLS)):
        if isinstance(source, SomeTools) and (unknown := [t.name for t in source.tools if t.name not in known]):
            raise Invalid(f"tools: url_sources names {unknown[0][:128]!r}, which is not one of {list(known)}")


def _save(tx: Tx, agent: Agent) -> Agent:
    records.put(tx, AgentVersion.model_construct(**dict(agent)))
    return records.put(tx, agent)


def _as_archived(past: Agent, agent: Agent) -> Agent:
    return past.model_copy(update={"archived_at": agent.archived_at})

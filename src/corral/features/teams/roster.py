"""The agents that a coordinator can start: those on its roster, and those that it defines itself."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from corral.domain.errors import Invalid
from corral.domain.resources.agents import AgentDefinition, AgentSnapshot, InlineAgent, Model, SessionAgent, System
from corral.domain.resources.common import Description, Name
from corral.domain.resources.tools import BUILT_IN_TOOLS, AgentTool, AgentToolset, CustomTool, McpToolset
from corral.domain.wire import Wire

_HOW = """\
You lead a team. create_agent starts an agent on a task. It shares your files and not your context, so put all that it \
needs in the message, and say what to report. Agents work in parallel: delegate wide reading, and work that can be \
split. Each report comes to you as a message. To wait for them, end your reply without a call."""


def _name_of(tool: Any) -> Any:
    """Models also write tools as the API does."""
    return tool.get("name") or tool.get("mcp_server_name") or tool.get("type") if isinstance(tool, dict) else tool


class Definition(Wire):
    name: Name = "helper"
    description: Description | None = None
    system: System | None = None
    model: Annotated[Model, WithJsonSchema({"type": "string"})] | None = Field(
        default=None, description="Default: your own."
    )
    tools: list[Annotated[str, BeforeValidator(_name_of)]] | None = Field(
        default=None, description="Names of your own tools or MCP servers. Default: all of them."
    )


def by_name(lead: SessionAgent) -> dict[str, AgentSnapshot]:
    """Where two have the same name, the later gets a number."""
    named: dict[str, AgentSnapshot] = {}
    for member in lead.members:
        names = (member.name if number == 1 else f"{member.name}-{number}" for number in range(1, len(named) + 2))
        named[next(name for name in names if name not in named)] = member
    return named


def prompt(lead: SessionAgent) -> str:
    lines = [
        f"- {name}: {'a copy of you' if member.id == lead.id else member.description or member.model.id}"
        for name, member in by_name(lead).items()
    ]
    if lead.multiagent and lead.multiagent.allows_inline:
        lines.append("- one that you define, by giving an object in place of a name")
    return "\n".join([_HOW, "You can start:", *lines])


def chosen(lead: SessionAgent, choice: str | Definition) -> AgentSnapshot | InlineAgent:
    members, inline = by_name(lead), bool(lead.multiagent and lead.multiagent.allows_inline)
    on_offer = f"The roster has: {', '.join(members) or 'nobody'}."
    if inline:
        on_offer += " You can also define one as an object."
    if isinstance(choice, Definition):
        if not inline:
            raise Invalid(f"You cannot define agents of your own. {on_offer}")
        return _defined(lead, choice)
    aliases = {alias.casefold(): member for name, member in members.items() for alias in (member.id, name)}
    if not (member := members.get(choice) or aliases.get((lead.id if choice == "self" else choice).casefold())):
        raise Invalid(f"There is no agent named {choice[:80]!r}. {on_offer}")
    return member


def _defined(lead: SessionAgent, definition: Definition) -> InlineAgent:
    """It gets some of its parent's tools, with their permission policies, so defining one gains a model nothing."""
    tools = lead.tools if definition.tools is None else list(_only(lead, set(definition.tools)))
    servers = {tool.mcp_server_name for tool in tools if isinstance(tool, McpToolset)}
    agent = InlineAgent(
        name=definition.name,
        description=definition.description,
        system=definition.system,
        model=definition.model or lead.model,
        tools=tools,
        mcp_servers=[server for server in lead.mcp_servers if server.name in servers],
        context=lead.context,
    )
    can_read = agent.toolset and agent.toolset.config("read").enabled
    return agent.model_copy(update={"skills": lead.skills}) if can_read else agent


def _only(lead: AgentDefinition, wanted: Collection[str]) -> Iterator[AgentTool]:
    toolset = lead.toolset
    built_in = [name for name in BUILT_IN_TOOLS if toolset and toolset.config(name).enabled]
    others = {
        tool.name if isinstance(tool, CustomTool) else tool.mcp_server_name: tool
        for tool in lead.tools
        if not isinstance(tool, AgentToolset)
    }
    known = [*built_in, *others]
    if unknown := sorted(name for name in wanted if name not in known and not (toolset and name == toolset.type)):
        raise Invalid(f"You have no tool {unknown[0][:80]!r} to give. You have: {', '.join(known) or 'none'}.")
    if toolset and toolset.type in wanted:
        yield toolset
    elif toolset and (kept := [name for name in built_in if name in wanted]):
        configs = [toolset.config(name).model_dump() | {"name": name} for name in kept]
        yield AgentToolset.model_validate(
            {"type": toolset.type, "default_config": {"enabled": False}, "configs": configs}
        )
    yield from (tool for name, tool in others.items() if name in wanted)

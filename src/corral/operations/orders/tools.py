"""The tools that an agent has under a work order."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any, get_args

from corral.domain.errors import Invalid
from corral.domain.resources.agents import ContextConfig, ContextToolName, SessionAgent
from corral.domain.resources.orders import Order
from corral.domain.resources.tools import BUILT_IN_TOOLS, AgentTool, AgentToolset, CustomTool, McpToolset

_TEAM = "create_agent"


def equipped(agent: SessionAgent, order: Order) -> SessionAgent:
    """The agent with only the order's tools. An order can add context tools, and no others."""
    context = agent.context or ContextConfig()
    if (names := order.tools) is None:
        if order.on_ask is None or "ask_user" in agent.context_tools:
            return agent
        asking = context.model_copy(update={"tools": [*agent.context_tools, "ask_user"]})
        return agent.model_copy(update={"context": asking})
    _require_known(agent, names)
    tools = [kept for tool in agent.tools if (kept := _narrowed(tool, names))]
    servers = {tool.mcp_server_name for tool in tools if isinstance(tool, McpToolset)}
    changes = {
        "tools": tools,
        "mcp_servers": [server for server in agent.mcp_servers if server.name in servers],
        "context": context.model_copy(update={"tools": [name for name in get_args(ContextToolName) if name in names]}),
        "multiagent": agent.multiagent if _TEAM in names else None,
    }
    return agent.model_copy(update=changes)


def _require_known(agent: SessionAgent, names: Collection[str]) -> None:
    servers = [tool for tool in agent.tools if isinstance(tool, McpToolset)]
    known = [
        *(name for name in BUILT_IN_TOOLS if agent.toolset and agent.toolset.config(name).enabled),
        *(tool.name for tool in agent.tools if isinstance(tool, CustomTool)),
        *(server.mcp_server_name for server in servers),
        *([_TEAM] if agent.multiagent else []),
        *get_args(ContextToolName),
    ]
    for name in names:
        if name not in known and not any(_named_in(server, [name]) for server in servers):
            near = get_close_matches(name.lower(), known, n=1)
            advice = f"Did you mean {near[0]!r}?" if near else f"It has {', '.join(known)}."
            raise Invalid(f"tools: the agent {agent.name} has no tool {name!r}. {advice}")


def _named_in(server: McpToolset, names: Collection[str]) -> list[str]:
    prefix = f"{server.mcp_server_name}__"
    own = dict.fromkeys(name.removeprefix(prefix) for name in names if name.startswith(prefix))
    return [name for name in own if name and server.config(name).enabled]


def _narrowed(tool: AgentTool, names: Collection[str]) -> AgentTool | None:
    if isinstance(tool, CustomTool):
        return tool if tool.name in names else None
    if isinstance(tool, AgentToolset):
        kept = [name for name in BUILT_IN_TOOLS if name in names]
    elif tool.mcp_server_name in names:
        return tool
    else:
        kept = _named_in(tool, names)
    fields: dict[str, Any] = {
        "default_config": tool.default_config.model_dump() | {"enabled": False},
        "configs": [tool.config(name).model_dump() | {"name": name} for name in kept],
    }
    return tool.model_validate(tool.model_dump() | fields) if kept else None

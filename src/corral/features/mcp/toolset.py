"""The `Toolset` of an agent's MCP servers."""

import asyncio
import importlib
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from corral.domain.profile import Profile
from corral.domain.resources.tools import McpServer, McpToolset
from corral.domain.scope import Scope
from corral.features.mcp.parts import Parts
from corral.ports import Offer

if TYPE_CHECKING:
    from corral.features.mcp.link import Link


class McpServers:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._imported = False
        # Each thread has its own, so no session ever sees another's credentials or state.
        self._links: WeakValueDictionary[tuple[str, str, McpServer], Link] = WeakValueDictionary()

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        if not scope.agent.mcp_servers:
            return Offer()
        if not self._imported:
            await asyncio.to_thread(importlib.import_module, "corral.features.mcp.tools")
            self._imported = True
        from corral.features.mcp import tools

        toolsets = {tool.mcp_server_name: tool for tool in scope.agent.tools if isinstance(tool, McpToolset)}
        links = [
            (self._link(scope, server), toolsets[server.name])
            for server in scope.agent.mcp_servers
            if _enables_any(toolsets[server.name])
        ]
        await asyncio.gather(*(link.refresh(scope) for link, _ in links))
        return tools.offer(links)

    async def close(self) -> None:
        for link in list(self._links.values()):
            link.close()
        await asyncio.gather(*self._parts.connections, return_exceptions=True)

    def _link(self, scope: Scope, server: McpServer) -> "Link":
        from corral.features.mcp.link import Link

        key = scope.session_id, scope.thread_id, server
        link = self._links.get(key)
        if not link:
            link = self._links[key] = Link(self._parts, scope, server)
        return link


def _enables_any(toolset: McpToolset) -> bool:
    return any(config.enabled for config in (toolset.default_config, *toolset.configs))

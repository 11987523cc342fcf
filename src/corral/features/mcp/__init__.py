"""Tools and resources from MCP servers.

`toolset` and `settings` load with the server. The rest needs the SDK, which is slow to import, and loads on first use.
"""

from collections.abc import Sequence

from corral.api.core import Core
from corral.features import Feature
from corral.features.mcp.parts import Parts
from corral.features.mcp.settings import McpSettings
from corral.features.mcp.toolset import McpServers
from corral.hands import GrantSource


def feature(core: Core, settings: McpSettings, grants: Sequence[GrantSource]) -> Feature:
    servers = McpServers(Parts(settings.mcp, core.network, core.vaults, grants))
    return Feature(toolsets=[servers], close=servers.close)

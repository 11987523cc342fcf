"""Tools and resources from MCP servers.

`toolset` and `settings` load with the server. The rest needs the SDK, which is slow to import, and loads on first use.
"""

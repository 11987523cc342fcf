"""`web_fetch` and `web_search`. They run in the server, so they need no sandbox."""

from corral.features.web.toolset import Web

__all__ = ["Web"]

"""Follows a server's cursors through a list."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from mcp import Client, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from corral.features.mcp.failures import Failure

MOST_PAGES = 200

Page = TypeVar("Page", bound=types.PaginatedResult)


async def pages(client: Client, ask: Callable[..., Awaitable[Page]], cursor: str | None = None) -> AsyncIterator[Page]:
    # An empty cursor is valid since 2026-07-28. It is followed only once, as many servers still end a list with it.
    follows_empty = client.protocol_version in MODERN_PROTOCOL_VERSIONS
    for _ in range(MOST_PAGES):
        yield (page := await ask(cursor=cursor))
        cursor = page.next_cursor
        if cursor == "" and follows_empty:
            follows_empty = False
        elif not cursor:
            return
    raise Failure(f"has a list of over {MOST_PAGES} pages")

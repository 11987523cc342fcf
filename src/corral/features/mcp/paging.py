"""Follows a server's cursors through a list."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from mcp import types

from corral.features.mcp.failures import Failure

MOST_PAGES = 200

Page = TypeVar("Page", bound=types.PaginatedResult)


async def pages(ask: Callable[..., Awaitable[Page]]) -> AsyncIterator[Page]:
    cursor = None
    for _ in range(MOST_PAGES):
        yield (page := await ask(cursor=cursor))
        if not (cursor := page.next_cursor):  # The protocol allows an empty cursor, but many servers end with one.
            return
    raise Failure(f"has a list of over {MOST_PAGES} pages")

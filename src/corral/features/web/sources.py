"""`url_sources`: whether the session's log shows a URL in a place that the agent's owner trusts.

A URL that the model composed can carry whatever the model has read. So nothing that the model wrote counts, and
neither do the server's error results, which quote it.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from corral.domain.blocks import Block, DocumentBlock, SearchResultBlock, TextBlock, TextSource
from corral.domain.errors import CorralError
from corral.domain.events import Event
from corral.domain.events.calls import CustomToolResult, ToolResult, Use
from corral.domain.events.inputs import UserMessage
from corral.domain.resources.tools import WEB_TOOLS, AllOrNone, SomeTools, UrlSources
from corral.domain.scope import Scope
from corral.features.web import urls
from corral.store import Store, Tx, log

if TYPE_CHECKING:
    import httpx2

_TYPES = ("user.message", "user.custom_tool_result", "agent.tool_result")
_BATCH = 50
_URL = re.compile(r"""https?://(?:(?!\]\()[^\s<>"`\\]){1,8192}""", re.IGNORECASE)
_BARE_URL = re.compile(r"""(?<![\w./@:-])[\w-]+(?:\.[\w-]+)+(?:[/:?][^\s<>"`]*)?""")
_PUNCTUATION = ".,;:!?'*_)]}|"
_MOST_TRIMMED = 6


async def has_seen(store: Store, scope: Scope, sources: UrlSources, url: httpx2.URL) -> bool:
    spellings, before = {url.host, url.raw_host.decode()}, None

    def batch(tx: Tx, before: int | None) -> tuple[list[Event], int | None]:
        entries = log.mentioning(tx, scope.session_id, _TYPES, spellings, before=before, limit=_BATCH)
        events = [event for entry in entries if _counts(tx, scope, sources, event := entry.event())]
        return events, entries[-1].seq if len(entries) == _BATCH else None

    while True:
        events, before = await store.read(scope.workspace_id, partial(batch, before=before))
        if await asyncio.to_thread(_shown_in, events, url):
            return True
        if before is None:
            return False


def mentions(text: str, url: httpx2.URL, *, bare: bool = False) -> bool:
    """With `bare`, `example.com/a` counts too, as people write it."""
    for found in (*_URL.findall(text), *(_BARE_URL.findall(text) if bare else ())):
        if url.host in found.lower() or url.raw_host.decode() in found.lower():
            for reading in _readings(found):
                with suppress(CorralError):
                    if _place(urls.parse(reading)) == _place(url):
                        return True
    return False


def _counts(tx: Tx, scope: Scope, sources: UrlSources, event: Event) -> bool:
    if isinstance(event, UserMessage):
        return _takes(sources.user_input, "")
    entry = log.find(tx, scope.session_id, event.refers_to or "")
    if not (entry and isinstance(use := entry.event(), Use)):
        return False
    if isinstance(event, CustomToolResult):
        return _takes(sources.client_tool_results, use.name)
    succeeded = isinstance(event, ToolResult) and not event.is_error
    return succeeded and use.name in WEB_TOOLS and _takes(sources.server_tool_results, use.name)


def _takes(source: AllOrNone | SomeTools | None, tool: str) -> bool:
    if isinstance(source, SomeTools):
        return any(each.name == tool for each in source.tools) == (source.type == "only")
    return source is None or source.type == "all"


def _shown_in(events: list[Event], url: httpx2.URL) -> bool:
    return any(
        mentions(text, url, bare=isinstance(event, UserMessage))
        for event in events
        if isinstance(event, UserMessage | CustomToolResult | ToolResult)
        for block in event.content
        for text in _texts(block)
    )


def _texts(block: Block) -> Iterator[str]:
    match block:
        case TextBlock(text=text) | DocumentBlock(source=TextSource(data=text)):
            yield text
        case SearchResultBlock():
            yield block.source
            yield from (passage.text for passage in block.content)


def _readings(found: str) -> Iterator[str]:
    """A URL can end in punctuation, and so can the sentence or the Markdown link around it."""
    depth = 0
    for bracket in re.finditer(r"[()]", found):
        depth += 1 if bracket[0] == "(" else -1
        if depth < 0:
            yield found[: bracket.start()]
            break
    for _ in range(_MOST_TRIMMED):
        yield found
        if found[-1] not in _PUNCTUATION:
            return
        found = found[:-1]


def _place(url: httpx2.URL) -> tuple[str, int | None, bytes]:
    return urls.host_of(url), None if url.port in (80, 443) else url.port, url.raw_path

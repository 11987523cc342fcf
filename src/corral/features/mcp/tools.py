"""A server's tools, as the model sees them."""

import asyncio
import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mcp import Client, MCPError, types

from corral.domain.calls import Conduct, Recovery
from corral.domain.errors import Invalid
from corral.domain.events.calls import McpToolUse, Use
from corral.domain.json import JsonObject
from corral.domain.messages import ToolSpec
from corral.domain.resources.tools import McpToolset, PermissionPolicy
from corral.domain.scope import Scope
from corral.features.mcp import results
from corral.features.mcp.catalogue import Catalogue
from corral.features.mcp.connection import Connection
from corral.features.mcp.failures import Failure
from corral.features.mcp.link import Link
from corral.features.mcp.paging import pages
from corral.features.mcp.results import Piece
from corral.ports import Call, Offer, Outcome, Tool

_MOST_TEMPLATES = 1000
_UNKNOWN = (
    "The call's outcome is unknown, and it was not sent again. Check whether it took effect before you repeat it."
)

_LIST_RESOURCES = ToolSpec(
    "list_resources",
    "List the resources that this server has, and its templates for the URIs of others.",
    {"type": "object", "properties": {"cursor": {"type": "string", "description": "From the previous page."}}},
)
_READ_RESOURCE = ToolSpec(
    "read_resource",
    "Read one of this server's resources. If the server reports a later change to it, you will be told.",
    {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
)


class McpTool(Tool):
    deferrable = True

    def __init__(self, link: Link, spec: ToolSpec, own_name: str, permission: PermissionPolicy) -> None:
        self.spec, self.permission = spec, permission
        self._link, self._own_name = link, own_name

    def use(self, **fields: Any) -> Use:
        return McpToolUse(name=self._own_name, mcp_server_name=self._link.server.name, **fields)

    async def run(self, call: Call) -> Outcome:
        line = self._link.line
        with self._link.calling():
            try:
                await line.learn_granted_secrets(call.scope)
                pieces, is_error = await self._ask(call.input)
            except Failure as failure:
                unknown = failure.uncertain and self.conduct.recovery is Recovery.ONCE
                return Outcome.error(line.explain(failure) + (f" {_UNKNOWN}" if unknown else ""))
        blocks = await asyncio.to_thread(results.blocks, pieces, line.secrets, self._link.settings.result_characters)
        return Outcome(blocks, is_error)

    @abstractmethod
    async def _ask(self, arguments: JsonObject) -> tuple[Iterable[Piece], bool]:
        """The result's pieces, which are worked out as they are read, and whether it is an error."""


class _ServerTool(McpTool):
    conduct = Conduct(recovery=Recovery.ONCE)

    def bound(self, scope: Scope) -> str:
        return ""

    async def _ask(self, arguments: JsonObject) -> tuple[Iterable[Piece], bool]:
        line = self._link.line
        result = await line.call(
            lambda client, progressed: client.call_tool(self._own_name, arguments, progress_callback=progressed)
        )
        return results.of_call(result, line.secrets), result.is_error


class _ListResources(McpTool):
    conduct = Conduct(recovery=Recovery.REPEATABLE)

    async def _ask(self, arguments: JsonObject) -> tuple[Iterable[Piece], bool]:
        if not isinstance(cursor := arguments.get("cursor") or None, str | None):
            raise Invalid("cursor: must be a string")

        async def listing(connection: Connection, client: Client) -> Iterable[Piece]:
            page = await client.list_resources(cursor=cursor)
            return results.of_listing(page.resources, [] if cursor else await _templates(client), page.next_cursor)

        return await self._link.line.read(listing, self._link.settings.call_seconds), False


class _ReadResource(McpTool):
    conduct = Conduct(recovery=Recovery.REPEATABLE)

    async def _ask(self, arguments: JsonObject) -> tuple[Iterable[Piece], bool]:
        if not isinstance(uri := arguments.get("uri"), str) or not uri:
            raise Invalid("uri: must be the URI of a resource")
        link = self._link
        contents = (await link.line.read(partial(link.read_resource, uri), link.settings.call_seconds)).contents
        return results.of_resources(contents, link.line.secrets, labelled=len(contents) > 1), False


async def _templates(client: Client) -> list[types.ResourceTemplate]:
    templates: list[types.ResourceTemplate] = []
    with suppress(MCPError):  # A server need not have any.
        async for page in pages(client.list_resource_templates):
            templates += page.resource_templates
            if len(templates) >= _MOST_TEMPLATES:
                break
    return templates


def offer(links: Sequence[tuple[Link, McpToolset]]) -> Offer:
    tools: dict[str, Tool] = {}
    for link, toolset in links:
        for kind, spec in _kinds(link.catalogue) if link.catalogue else ():
            if (config := toolset.config(spec.name)).enabled:
                name = f"{link.server.name}__{spec.name}"
                if name in tools:  # The server `a` may have `b__c`, and the server `a__b` may have `c`.
                    name += "_" + hashlib.sha256(link.server.name.encode()).hexdigest()[:8]
                tools[name] = kind(link, replace(spec, name=name), spec.name, config.permission_policy)
    prompt = "\n\n".join(filter(None, (_prompt(link) for link, _ in links)))
    return Offer(list(tools.values()), prompt, [event for link, _ in links for event in link.take_events()])


def _kinds(catalogue: Catalogue) -> Iterator[tuple[type[McpTool], ToolSpec]]:
    yield from ((_ServerTool, spec) for spec in catalogue.tools)
    if catalogue.has_resources:
        own = {spec.name for spec in catalogue.tools}
        ours = (_ListResources, _LIST_RESOURCES), (_ReadResource, _READ_RESOURCE)
        yield from ((kind, spec) for kind, spec in ours if spec.name not in own)


def _prompt(link: Link) -> str:
    """Once a server's tools are known, its troubles show in their results, and the prompt stays as it was cached."""
    if not link.catalogue:
        return f"{link.trouble.message} Its tools are not available for now." if link.trouble else ""
    if not link.catalogue.instructions:
        return ""
    return f"The MCP server {link.server.name!r} says this about its tools:\n{link.catalogue.instructions}"

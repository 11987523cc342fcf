"""Asks an MCP server whether it takes a token. The answer is in the HTTP status, so no MCP client is needed."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from corral import __version__
from corral.domain.json import JsonObject
from corral.domain.resources.vaults import FailedProbe
from corral.net import Network
from corral.vault.replies import beginning, quoted, trouble

if TYPE_CHECKING:
    import httpx2

SECONDS = 20

_WITH_HANDSHAKE, _WITHOUT_HANDSHAKE = "2025-11-25", "2026-07-28"
_MEDIA_TYPES = ("application/json", "text/event-stream")
_CLIENT = {"name": "corral", "version": __version__}
_HELLO = {"protocolVersion": _WITH_HANDSHAKE, "capabilities": {}, "clientInfo": _CLIENT}
_META = {
    "io.modelcontextprotocol/protocolVersion": _WITHOUT_HANDSHAKE,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}


async def probe(network: Network, url: str, token: str, secrets: list[str]) -> FailedProbe | None:
    """Goes as far as listing the tools, since some servers let anyone through the handshake."""
    headers = {"authorization": f"Bearer {token}", "accept": ", ".join(_MEDIA_TYPES)}
    async with network.client(public_http=False, headers=headers, timeout=None) as client:
        steps = _Steps(client, url, secrets)
        try:
            async with asyncio.timeout(SECONDS):
                return await steps.list_tools()
        except trouble():
            return FailedProbe(method=steps.method)
        finally:
            await steps.leave()


class _Steps:
    def __init__(self, client: httpx2.AsyncClient, url: str, secrets: list[str]) -> None:
        self._client, self._url, self._secrets = client, url, secrets
        self.method = ""

    async def list_tools(self) -> FailedProbe | None:
        refusal = await self._send("initialize", id=1, params=_HELLO)
        if refusal is None:
            return await self._send("notifications/initialized") or await self._send("tools/list", id=2)
        if refusal.http_response and refusal.http_response.status_code in (400, 404):
            self._client.headers.update({"mcp-protocol-version": _WITHOUT_HANDSHAKE, "mcp-method": "tools/list"})
            return await self._send("tools/list", id=2, params={"_meta": _META})
        return refusal

    async def leave(self) -> None:
        if "mcp-session-id" in self._client.headers:
            with suppress(*trouble()):
                async with asyncio.timeout(2), self._client.stream("DELETE", self._url):
                    pass

    async def _send(self, method: str, **fields: int | JsonObject) -> FailedProbe | None:
        self.method = method
        async with self._client.stream("POST", self._url, json={"jsonrpc": "2.0", "method": method, **fields}) as reply:
            speaks_mcp = "id" not in fields or reply.headers.get("content-type", "").lower().startswith(_MEDIA_TYPES)
            if not (reply.is_success and speaks_mcp):
                return FailedProbe(method=method, http_response=quoted(reply, await beginning(reply), self._secrets))
            await anext(reply.aiter_raw(), None)
            if session_id := reply.headers.get("mcp-session-id"):
                self._client.headers["mcp-session-id"] = session_id
        return None

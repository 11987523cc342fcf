"""The public API, called in process. So workspaces, roles and limits hold for pages exactly as for any client."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corral.domain import json
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject
from corral.domain.resources.files import UNKNOWN_TYPE, media_type

MOST_PAGES = 10

_INHERITED = ("type", "asgi", "http_version", "scheme", "server", "client")


class Refused(CorralError):
    """The API answered with an error."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(json.loads(body)["error"]["message"])
        self.http_status = status


@dataclass(frozen=True, slots=True)
class Client:
    outer: Scope
    """Of the browser's request."""
    key: str = field(repr=False)

    async def get(self, path: str, /, **query: Any) -> JsonObject:
        return await self.call("GET", path, query)

    async def post(self, path: str, body: JsonObject | None = None, **query: Any) -> JsonObject:
        return await self.call("POST", path, query, json.dumps(body) if body else b"")

    async def delete(self, path: str) -> JsonObject:
        return await self.call("DELETE", path)

    async def all(self, path: str, **query: Any) -> list[JsonObject]:
        """A list's first `MOST_PAGES` pages."""
        items, page = [], None
        for _ in range(MOST_PAGES):
            found = await self.get(path, **{"limit": 100, **query, "page": page})
            items += found["data"]
            if not (page := found.get("next_page")):
                break
        return items

    async def call(
        self, method: str, path: str, query: Mapping[str, Any] | None = None, body: bytes = b"", kind: str = ""
    ) -> JsonObject:
        return dict(json.loads(await self.raw(method, path, query, body, kind)))

    async def raw(
        self, method: str, path: str, query: Mapping[str, Any] | None = None, body: bytes = b"", kind: str = ""
    ) -> bytes:
        arriving: asyncio.Queue[Message] = asyncio.Queue()
        arriving.put_nowait({"type": "http.request", "body": body})
        sent: list[Message] = []

        async def send(message: Message) -> None:
            sent.append(message)

        headers = {"content-type": kind or "application/json", "content-length": str(len(body))}
        await self.outer["app"](self._scope(method, path, query, headers), arriving.get, send)
        answer = b"".join(message.get("body", b"") for message in sent[1:])
        if sent[0]["status"] >= 400:
            raise Refused(sent[0]["status"], answer)
        return answer

    def download(self, path: str, query: Mapping[str, Any] | None = None, name: str = "") -> ASGIApp:
        """Bytes that a model may have written. They can be saved, or shown in an <img>, where an SVG is inert."""

        def amend(headers: MutableHeaders) -> None:
            kind = media_type(name) if name else headers.get("content-type", "")
            headers["content-type"] = kind if kind.startswith("image/") else UNKNOWN_TYPE
            headers["content-security-policy"] = "sandbox; default-src 'none'"
            if name:
                headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
            headers.setdefault("content-disposition", "attachment")

        return self.relay(path, query, amend)

    def relay(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        amend: Callable[[MutableHeaders], None] = lambda headers: None,
    ) -> ASGIApp:
        """A response that passes the API's on as it comes."""

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            async def amended(message: Message) -> None:
                if message["type"] == "http.response.start" and message["status"] == 200:
                    amend(MutableHeaders(scope=message))
                await send(message)

            await self.outer["app"](self._scope("GET", path, query, {}), receive, amended)

        return respond

    def serves(self, path: str) -> bool:
        """Whether this server has the feature that the route belongs to."""
        return any(
            route.matches(self._scope("GET", path, None, {}))[0] != Match.NONE for route in self.outer["app"].routes
        )

    def _scope(self, method: str, path: str, query: Mapping[str, Any] | None, headers: Mapping[str, str]) -> Scope:
        """The path is never parsed as a URL, so nothing in an id can start a query or climb to another route."""
        given = {name: value for name, value in (query or {}).items() if value not in (None, "")}
        signed = {"authorization": f"Bearer {self.key}", **headers}
        return {name: self.outer.get(name) for name in _INHERITED} | {
            "method": method,
            "path": path,
            "raw_path": quote(path).encode(),
            "root_path": "",
            "query_string": urlencode(given, doseq=True).encode(),
            "headers": [(name.encode(), value.encode()) for name, value in signed.items()],
            "state": {"request_id": self.outer["state"]["request_id"]},
        }

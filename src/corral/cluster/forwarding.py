"""Requests that need a session's files, such as a rewind or a diff, are answered by the node that has them."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import httpx2
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from corral.cluster import protocol
from corral.cluster.directory import PAUSE_SECONDS, Directory, Moved
from corral.cluster.tenancy import Tenancy
from corral.domain.errors import Unavailable, Unconfirmed
from corral.store import Store, sessions
from corral.store.homes import Home

LONGEST_SILENCE = 600
LARGEST_KEPT = 2**20

_OF_ONE_HOP = {"host", "connection", "transfer-encoding", "keep-alive", "date", "request-id", "anthropic-workspace-id"}


class Forwarding:
    """A `Detour`."""

    def __init__(
        self, store: Store, directory: Directory, tenancy: Tenancy | None, routers: Sequence[APIRouter], patience: float
    ) -> None:
        self._store, self._directory, self._tenancy, self._patience = store, directory, tenancy, patience
        self._endpoints = {getattr(route, "endpoint", None) for router in routers for route in router.routes}

    async def __call__(self, request: Request, answer: Callable[[], Awaitable[Response]]) -> Response:
        session_id, workspace_id = request.path_params.get("session_id"), request.state.workspace_id
        if session_id is None or request.scope["endpoint"] not in self._endpoints:
            return await answer()
        await self._store.read(workspace_id, partial(sessions.get, session_id=session_id))
        if self._tenancy:
            with suppress(Moved):
                async with self._tenancy.serving(workspace_id, session_id, may_leave=True):
                    return await answer()
        if protocol.TOKEN_HEADER in request.headers:
            return Response(status_code=protocol.MISDIRECTED)
        deadline = time.monotonic() + self._patience
        send = partial(self._send, request, _Body(request))
        while True:
            try:
                return await self._directory.attempt(workspace_id, session_id, send)
            except _MayHaveRun:
                if request.method != "GET":
                    raise Unconfirmed("The session's hands node") from None
                raise Unavailable("The session's hands node stopped answering. Try again.") from None
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(PAUSE_SECONDS)

    async def _send(self, request: Request, body: "_Body", home: Home) -> Response:
        client = self._directory.client
        (await client.get(home.url + "/healthz")).raise_for_status()  # The request itself may take any time.
        outgoing = client.build_request(
            request.method,
            httpx2.URL(home.url).copy_with(raw_path=_target(request)),
            headers=[(name, value) for name, value in request.headers.raw if name.decode() not in _OF_ONE_HOP],
            content=body.chunks() if request.method == "POST" else None,
            timeout=httpx2.Timeout(self._patience, read=LONGEST_SILENCE),
        )
        try:
            reply = await client.send(outgoing, stream=True)
        except httpx2.HTTPError:
            raise _MayHaveRun from None
        if reply.status_code == protocol.MISDIRECTED:
            await reply.aclose()
            raise Moved
        headers = {name: value for name, value in reply.headers.items() if name not in _OF_ONE_HOP}
        return StreamingResponse(_relayed(reply), reply.status_code, headers)


class _MayHaveRun(Exception):
    """So the request must not be sent again."""


class _Body:
    """Keeps a small body, so that it can be sent to a second node."""

    def __init__(self, request: Request) -> None:
        self._stream, self._kept = request.stream(), list[bytes]()
        self._size = 0

    async def chunks(self) -> AsyncIterator[bytes]:
        if self._size > LARGEST_KEPT:
            raise _MayHaveRun
        for chunk in self._kept:
            yield chunk
        async for chunk in self._stream:
            self._size += len(chunk)
            self._kept = [*self._kept, chunk] if self._size <= LARGEST_KEPT else []
            yield chunk


def _target(request: Request) -> bytes:
    path: bytes = request.scope["raw_path"]
    query: bytes = request.scope["query_string"]
    return path + b"?" + query if query else path


async def _relayed(reply: httpx2.Response) -> AsyncIterator[bytes]:
    try:
        async for chunk in reply.aiter_raw():
            yield chunk
    finally:
        await asyncio.shield(reply.aclose())

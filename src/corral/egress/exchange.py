"""One request and its reply, streamed in both directions at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

import anyio
import h11

from corral.domain.errors import Invalid
from corral.egress import websocket
from corral.egress.peer import BROKEN, Headers, Peer, end_to_end, header, race
from corral.egress.screening import Reply, Screen
from corral.egress.scrubber import Scrubber
from corral.egress.tunnel import copy

UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


class Abandoned(Exception):
    """The sandbox's end has closed."""


class Unreadable(Invalid):
    def __init__(self) -> None:
        super().__init__("The proxy could not read the request, which has to be HTTP/1.1")


@dataclass(frozen=True, slots=True)
class Exchange:
    client: Peer
    server: Peer
    scrubber: Scrubber | None
    screen: Screen | None

    async def run(self, request: h11.Request, body: AsyncIterator[bytes]) -> None:
        await race(self._answer(), self._ask(request, body))
        if self.client.http.our_state is h11.SWITCHED_PROTOCOL:
            client, server = self.client.detach(), self.server.detach()
            inward = websocket.relay(server, client, self.scrubber) if self.scrubber else copy(server, client)
            with suppress(anyio.IncompleteRead):
                await race(inward, copy(client, server))

    async def _ask(self, request: h11.Request, body: AsyncIterator[bytes]) -> None:
        """Never ends by itself, but for the sandbox's giving up: a reply can be silent for a long time."""
        # A server may answer early and stop reading, and the sandbox should get that answer.
        with suppress(*BROKEN):
            await self.server.send(request)
            try:
                async for piece in body:
                    await self.server.send(h11.Data(piece))
            except h11.RemoteProtocolError:
                _, has_hung_up = self.client.http.trailing_data
                raise (Abandoned if has_hung_up else Unreadable) from None
            await self.server.send(h11.EndOfMessage())
            await self.server.flush()
        with suppress(*BROKEN):
            if await self.client.read_ahead():
                await asyncio.Future()
        raise Abandoned

    async def _answer(self) -> None:
        while isinstance(head := await self.server.next(self.client), h11.InformationalResponse):
            if head.status_code == 101:
                reply = self._screened(head)
                headers = [*reply.headers, *UPGRADE]
                await self.client.send(h11.InformationalResponse(status_code=101, reason=reply.reason, headers=headers))
                await self.client.flush()
                return
        if not isinstance(head, h11.Response):
            raise anyio.EndOfStream
        reply = self._screened(head)
        await self.client.send(h11.Response(status_code=reply.status, reason=reply.reason, headers=reply.headers))
        async for piece in reply.body:
            if piece:
                await self.client.send(h11.Data(piece))
        await self.client.send(h11.EndOfMessage())
        await self.client.flush()

    def _screened(self, head: h11.Response | h11.InformationalResponse) -> Reply:
        reply = Reply(head.status_code, head.reason, end_to_end(head), self.server.body(self.client))
        return self.screen.reply(reply) if self.screen else reply


def onward_headers(request: h11.Request, host: bytes) -> Headers:
    """An upgrade to anything but WebSocket is left out, and the request goes on as plain HTTP/1.1."""
    headers = [(b"Host", host), *(field for field in end_to_end(request) if field[0].lower() != b"host")]
    if header(request.headers, b"transfer-encoding"):
        headers.append((b"Transfer-Encoding", b"chunked"))
    return [*headers, *UPGRADE] if header(request.headers, b"upgrade").lower() == b"websocket" else headers

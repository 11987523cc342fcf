"""Bytes passed on unread, for a host that gets no secret."""

import asyncio

from anyio.abc import ByteStream

from corral.egress import greeting
from corral.egress.peer import race, read

_LINGER_SECONDS = 60


async def copy(source: ByteStream, sink: ByteStream) -> None:
    while data := await read(source):
        await sink.send(data)


async def tunnel(client: ByteStream, server: ByteStream, host: str) -> None:
    """Lasts until the server has finished, or has been silent for a while after the client did."""
    received = 0

    async def outward() -> None:
        if opening := await greeting.checked(client, host):
            await server.send(opening)
            await copy(client, server)
        await server.send_eof()
        before = -1
        while before != received:
            before = received
            await asyncio.sleep(_LINGER_SECONDS)

    async def inward() -> None:
        nonlocal received
        while data := await read(server):
            received += len(data)
            await client.send(data)

    await race(inward(), outward())

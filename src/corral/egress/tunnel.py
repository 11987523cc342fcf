"""Bytes passed on unread, for a host that gets no secret."""

import asyncio
import ssl
from contextlib import suppress

from anyio.abc import ByteStream

from corral.egress.link import PIECE
from corral.egress.peer import race, read
from corral.net import Denied

TLS_HANDSHAKE = b"\x16"

_LINGER_SECONDS = 60


async def copy(source: ByteStream, sink: ByteStream) -> None:
    while data := await read(source):
        await sink.send(data)


async def tunnel(client: ByteStream, server: ByteStream, host: str) -> None:
    """Lasts until the server has finished, or has been silent for a while after the client did."""
    received = 0

    async def outward() -> None:
        if opening := await _opening(client, host):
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


async def _opening(client: ByteStream, host: str) -> bytes:
    """The client's first bytes. One address often serves many sites, and TLS must not ask it for another of them."""
    opening = data = await read(client)
    if not opening.startswith(TLS_HANDSHAKE):
        return opening
    names: list[str | None] = []
    context, incoming = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO()
    context.sni_callback = lambda _connection, name, _context: names.append(name)
    # With no certificate, this handshake fails just after it has parsed the name.
    parser = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    while data and len(opening) <= PIECE:
        incoming.write(data)
        with suppress(ssl.SSLError):
            try:
                parser.do_handshake()
            except ssl.SSLWantReadError:
                opening += (data := await read(client))
                continue
        break
    if not names or (names[0] or host).lower().removesuffix(".") != host:
        raise Denied("same-host", f"A tunnel to {host} began with a TLS greeting that is not for that host")
    return opening

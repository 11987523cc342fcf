"""One end of an HTTP/1.1 connection. Nothing is read until it is asked for, which is what bounds the proxy's memory."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import suppress
from typing import Any

import anyio
import h11
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteStream

from corral.egress.link import PIECE

BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = (b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"expect")
_FOR_THE_PROXY = (b"proxy-connection", b"proxy-authorization", b"proxy-authenticate")


class Peer:
    def __init__(self, role: type[h11.CLIENT | h11.SERVER], stream: ByteStream) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=PIECE)
        self.stream = stream
        self._queued = bytearray()

    async def next(self, waiting: "Peer | None" = None) -> h11.Event:
        """What is queued for `waiting` is sent before any wait, so small writes are joined but never delayed."""
        while not isinstance(event := self.http.next_event(), h11.Event):
            if waiting:
                await waiting.flush()
            await self.read_ahead()
        return event

    async def body(self, waiting: "Peer | None" = None) -> AsyncIterator[bytes]:
        """Trailers are dropped."""
        while isinstance(event := await self.next(waiting), h11.Data):
            yield bytes(event.data)

    async def read_ahead(self) -> bool:
        """False at the end of the stream."""
        self.http.receive_data(data := await read(self.stream))
        return bool(data)

    async def send(self, event: h11.Event) -> None:
        self._queued += self.http.send(event) or b""
        if len(self._queued) >= PIECE:
            await self.flush()

    async def flush(self) -> None:
        if data := bytes(self._queued):
            self._queued.clear()
            await self.stream.send(data)

    def begin_again(self) -> bool:
        """False if the connection cannot carry another request."""
        if reusable := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return reusable

    def detach(self) -> BufferedByteStream:
        """The stream from where HTTP left off."""
        stream = BufferedByteStream(self.stream)
        stream.feed_data(self.http.trailing_data[0])
        return stream


async def read(stream: ByteStream) -> bytes:
    with suppress(anyio.EndOfStream):
        return await stream.receive(PIECE)
    return b""


async def race(*work: Coroutine[Any, Any, None]) -> None:
    """Ends as the first to end does, once the others have been cancelled."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()


def header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    return b", ".join(value for key, value in headers if key.lower() == name)


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    """The headers to pass on. A length beside chunked framing is dropped: two readers could disagree about it."""
    headers = message.headers.raw_items()
    overruled = [b"content-length"] if header(headers, b"transfer-encoding") else []
    return without(headers, *_HOP_BY_HOP, *_FOR_THE_PROXY, *overruled)

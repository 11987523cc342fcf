"""A connected socket as a byte stream, with no buffer but the kernel's.

anyio's own streams do not suit the proxy, which cancels a read at every request: the Unix one raises in the event
loop if data comes at that moment. And a transport drops a server's early reply when a write to that server fails.
"""

import asyncio
import select
import socket

from anyio import ClosedResourceError, EndOfStream
from anyio.abc import ByteStream

PIECE = 64 << 10


class Link(ByteStream):
    """One task may read while another writes."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket, self._descriptor = connected, connected.fileno()
        self._loop = asyncio.get_running_loop()
        self._readable, self._writable = asyncio.Event(), asyncio.Event()
        self._watched = False

    async def receive(self, max_bytes: int = PIECE) -> bytes:
        if self._socket.fileno() < 0:  # Its descriptor may be another connection's by now.
            raise ClosedResourceError
        while True:
            # Waiting first gives other sessions their turn, however fast the data comes.
            self._readable.clear()
            if not self._watched:
                self._watched = True
                self._loop.add_reader(self._descriptor, self._on_readable)
            await self._readable.wait()
            try:
                data = self._socket.recv(max_bytes)
            except BlockingIOError:
                continue
            if not data:
                raise EndOfStream
            return data

    async def send(self, item: bytes) -> None:
        rest = memoryview(item)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                await self._until_writable()
        if len(item) >= PIECE:
            await asyncio.sleep(0)  # A few bytes of gzip can become many pieces, with no read between them.

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self.close()

    def close(self) -> None:
        self._unwatch()
        self._socket.close()

    def is_silent(self) -> bool:
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        return not poll.poll(0)

    def _on_readable(self) -> None:
        """The watch stays on between reads, which saves system calls, until data comes that nobody asked for."""
        if self._readable.is_set():
            self._unwatch()
        self._readable.set()

    def _unwatch(self) -> None:
        if self._watched:
            self._watched = False
            self._loop.remove_reader(self._descriptor)

    async def _until_writable(self) -> None:
        self._writable.clear()
        self._loop.add_writer(self._descriptor, self._writable.set)
        try:
            await self._writable.wait()
        finally:
            self._loop.remove_writer(self._descriptor)

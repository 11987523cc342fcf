"""Many connections over one stream. A node runs this module too, and believes nothing that the other end says.

A frame is a line: a verb, the channel's number and a payload. That is in base64, since an engine watches a
container's input for the keys that detach from it. The frames never change, so any server can reach an older guest.
"""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

GUEST = "guest"
"""The name of the channel to the guest. Any other is named for a socket's path in the sandbox."""

_PIECE = 45_000  # As a frame, it fits a StreamReader's longest line.
_WINDOW = 8  # Pieces that may await their reader. So a stalled channel holds up no other, and takes little memory.


class Channels:
    """One end calls `carry`. The other has `dial`, which connects to what a channel names or raises `OSError`."""

    def __init__(self, write: Callable[[bytes], None], dial: Callable[[str], Awaitable[Streams]] | None = None) -> None:
        self._write, self._dial = write, dial
        self._open: dict[int, _Channel] = {}
        self._last = 0

    def __len__(self) -> int:
        return len(self._open)

    async def carry(self, name: str, streams: Streams) -> None:
        """Returns once the connection is over."""

        async def connect() -> Streams:
            return streams

        self._last += 1
        self._send(b"open", self._last, name.encode())
        await asyncio.wait([self._add(self._last, connect)])

    def receive(self, frame: bytes) -> None:
        """Raises `ValueError` if the other end breaks the rules."""
        verb, digits, text = frame.removesuffix(b"\n").split(b" ")
        number, payload = int(digits), base64.b64decode(text, validate=True)
        channel = self._open.get(number)
        if verb == b"open" and (dial := self._dial) and not channel:
            name = payload.decode()
            self._add(number, lambda: dial(name))
        elif verb not in (b"data", b"more", b"drop"):
            raise ValueError("not a frame")
        elif not channel:
            pass  # It has ended here, and the other end had not yet heard.
        elif verb == b"more":
            channel.room.release()
        elif verb == b"drop":
            channel.arrivals.put_nowait(None)
        elif channel.arrivals.qsize() < _WINDOW:
            channel.arrivals.put_nowait(payload)
        else:
            raise ValueError("data beyond the window")

    async def close(self) -> None:
        tasks = [channel.task for channel in self._open.values()]
        await asyncio.sleep(0)  # A task that is cancelled before its first step would not close its connection.
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _send(self, verb: bytes, number: int, payload: bytes = b"") -> None:
        self._write(b"%s %d %s\n" % (verb, number, base64.b64encode(payload)))

    def _add(self, number: int, connect: Callable[[], Awaitable[Streams]]) -> asyncio.Task[None]:
        def ended(_: object) -> None:
            del self._open[number]
            self._send(b"drop", number)

        channel = self._open[number] = _Channel(lambda verb, payload: self._send(verb, number, payload), connect)
        channel.task.add_done_callback(ended)
        return channel.task


class _Channel:
    def __init__(self, send: Callable[[bytes, bytes], None], connect: Callable[[], Awaitable[Streams]]) -> None:
        self._send = send
        self.arrivals: asyncio.Queue[bytes | None] = asyncio.Queue()
        """An empty piece ends this direction, and None the channel."""
        self.room = asyncio.BoundedSemaphore(_WINDOW)
        self.task = asyncio.create_task(self._run(connect))

    async def _run(self, connect: Callable[[], Awaitable[Streams]]) -> None:
        with suppress(OSError):
            reader, writer = await connect()
            sending = asyncio.create_task(self._outward(reader))
            try:
                await self._inward(writer, sending)
            finally:
                sending.cancel()
                writer.close()

    async def _outward(self, reader: asyncio.StreamReader) -> None:
        piece = None
        while piece != b"":
            await self.room.acquire()
            try:
                piece = await reader.read(_PIECE)
            except OSError:
                piece = b""
            self._send(b"data", piece)

    async def _inward(self, writer: asyncio.StreamWriter, sending: asyncio.Task[None]) -> None:
        while piece := await self.arrivals.get():
            # What a peer wrote before it hung up, such as a refusal, still has to reach the other end.
            with suppress(OSError):
                if not writer.is_closing():
                    writer.write(piece)
                    await writer.drain()
            if writer.is_closing() and sending.done():
                return
            self._send(b"more", b"")
        if piece is None:
            return
        with suppress(OSError):
            if not writer.is_closing():
                writer.write_eof()
        sending.add_done_callback(lambda _: self.arrivals.put_nowait(None))
        await self.arrivals.get()

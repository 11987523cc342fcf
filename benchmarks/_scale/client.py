"""The least of an HTTP client: one connection for each request."""

import asyncio
import json
import socket
from contextlib import closing
from dataclasses import dataclass

PATIENCE_SECONDS = 45


class Wrong(Exception):
    """The server did not do what it should have."""


@dataclass
class Client:
    port: int
    key: str

    async def get(self, path):
        return await self._whole("GET", path, b"")

    async def post(self, path, **body):
        return json.loads(await self._whole("POST", path, json.dumps(body).encode()))

    async def stream(self, session_id, *, previews=False, narrow=False):
        """A narrow one has small buffers, so that the server soon feels it when nobody reads."""
        query = "?event_deltas[]=agent.message" if previews else ""
        return Stream(*await self._send("GET", f"/v1/sessions/{session_id}/events/stream{query}", b"", narrow))

    async def _whole(self, method, path, body):
        reader, writer = await self._send(method, path, body)
        with closing(writer):
            return await reader.read()

    async def _send(self, method, path, body, narrow=False):
        line = socket.socket()
        line.setblocking(False)
        if narrow:
            line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)  # The sender's buffer follows from this.
        await asyncio.get_running_loop().sock_connect(line, ("127.0.0.1", self.port))
        reader, writer = await asyncio.open_connection(sock=line, limit=4096)
        headers = f"host: corral\r\nx-api-key: {self.key}\r\nconnection: close\r\ncontent-length: {len(body)}"
        writer.write(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
        status = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
        if status != "200":
            with closing(writer):
                raise Wrong(f"{method} {path} got {status}: {await reader.read()}")
        return reader, writer


@dataclass
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    bytes_read: int = 0

    async def frames(self):
        """The next ones. The server never splits a frame between chunks."""
        size = int(await self.reader.readuntil(b"\r\n"), 16)
        if size == 0:
            raise Wrong("A stream ended early.")
        self.bytes_read += size
        return (await self.reader.readexactly(size + 2)).split(b"\n\n")[:-1]

    async def turn(self):
        """The logged events, up to the session's going idle."""
        events = []
        while not events or events[-1]["type"] != "session.status_idle":
            async with asyncio.timeout(PATIENCE_SECONDS):
                events += await self._logged()
        return events

    async def _logged(self):
        """Heartbeats and previews do not count as progress."""
        while not (logged := [frame for frame in await self.frames() if frame.startswith(b"id: ")]):
            pass
        return [json.loads(frame.partition(b"\ndata: ")[2]) for frame in logged]

    def close(self):
        self.writer.close()

"""Carries a container's connections over stdin and stdout: ferry SOCKET...

An engine in a virtual machine can share no socket with the node. So each node starts a ferry beside the guest, under a
user id that commands cannot signal. It connects to the guest, listens on the sockets, and exits when the node hangs up.
"""

import asyncio
import os
import sys
from contextlib import suppress
from functools import partial

from .channels import GUEST, Channels, Streams
from .config import DOOR

_MOST_CHANNELS = 1024


async def _reach_guest() -> Streams:
    """It may still be starting. Should it fail to, the container ends, and this process with it."""
    while True:
        with suppress(ConnectionRefusedError):
            return await asyncio.open_unix_connection(DOOR)
        await asyncio.sleep(0.005)


async def _run(sockets: list[str]) -> None:
    loop, frames = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(frames), sys.stdin)
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
    channels = Channels(output.write)

    async def accept(path: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(channels) < _MOST_CHANNELS:
            await channels.carry(path, (reader, writer))
        writer.close()

    async def receive() -> None:
        async for frame in frames:
            channels.receive(frame)

    for path in sockets:
        await asyncio.start_unix_server(partial(accept, path), path, backlog=_MOST_CHANNELS)
    work = [receive(), channels.carry(GUEST, await _reach_guest())]
    await asyncio.wait(map(asyncio.create_task, work), return_when=asyncio.FIRST_COMPLETED)
    os._exit(0)  # An orderly end would wait for connections that can no longer move.


def main() -> None:
    os.umask(0)
    asyncio.run(_run(sys.argv[2:]))

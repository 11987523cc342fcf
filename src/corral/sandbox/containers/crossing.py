"""The node's end of a container's ferry: one stream, for the guest, the egress proxy and any other socket."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from corral.egress import clients
from corral.net.sockets import short_address
from corral.sandbox.backend import Streams
from corral.sandbox.folder import SOCKETS, Folder
from corral.sandbox.guest.channels import GUEST, Channels

if TYPE_CHECKING:
    from aiodocker.stream import Stream

_STDOUT = 1
_LONGEST_FRAME = 1 << 16
_MOST_CHANNELS = 2048
_MOST_LOGGED_BYTES = 1 << 16


def sockets_of(folder: Folder) -> dict[str, Path]:
    """The sockets that a sandbox may reach, by their paths in it. No sandbox can write where these are."""
    sockets = {f"{SOCKETS}/{path.name}": path for path in folder.sockets.glob("*")}
    if folder.egress.exists():
        sockets[clients.SOCKET] = folder.egress / Path(clients.SOCKET).name
    return sockets


async def cross(stream: "Stream", guest: Streams, sockets: Mapping[str, Path], log: Path) -> None:
    """Returns when the ferry exits, or breaks the rules. `guest` is joined to the guest until then."""
    outgoing: asyncio.Queue[bytes] = asyncio.Queue()
    unclaimed = [guest]

    async def dial(name: str) -> Streams:
        if name == GUEST and unclaimed:
            return unclaimed.pop()
        if name not in sockets:
            raise FileNotFoundError(name)
        with short_address(sockets[name]) as address:
            return await asyncio.open_unix_connection(address)

    async def send() -> None:
        with suppress(OSError, RuntimeError, AssertionError):  # The stream has ended, which its reader sees too.
            while True:
                frames = [await outgoing.get(), *(outgoing.get_nowait() for _ in range(outgoing.qsize()))]
                await stream.write_in(b"".join(frames))

    channels, sending, rest = Channels(outgoing.put_nowait, dial), asyncio.create_task(send()), b""
    try:
        with suppress(ValueError):
            while message := await stream.read_out():
                if message.stream != _STDOUT:
                    note(log, message.data)
                    continue
                *frames, rest = (rest + message.data).split(b"\n")
                for frame in frames:
                    channels.receive(frame)
                if len(rest) > _LONGEST_FRAME or len(channels) > _MOST_CHANNELS:
                    break
    finally:
        sending.cancel()
        await channels.close()


def note(log: Path, words: bytes) -> None:
    with suppress(OSError), log.open("ab") as file:
        file.write(words[: max(0, _MOST_LOGGED_BYTES - file.tell())])

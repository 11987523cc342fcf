"""Sandboxes that are processes of this host: starting, reaching and ending them."""

import asyncio
import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from corral.net.sockets import short_address
from corral.sandbox import births
from corral.sandbox.backend import Check, Process, Spec, Streams
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits

_KILL_SECONDS = 5


class HeldProcess:
    """Waits for a line on its stdin. The end of the pipe, however that comes about, makes it exit instead."""

    def __init__(self, argv: Sequence[str], environment: Mapping[str, str], fds: Sequence[int], log: Path) -> None:
        wait, self._pipe = os.pipe()
        with os.fdopen(wait) as stdin, log.open("wb") as output:
            self.child = subprocess.Popen(
                ["/bin/sh", "-c", 'read _ && exec "$@"', "corral", *argv],
                stdin=stdin,
                stdout=output,
                stderr=output,
                cwd="/",
                env=environment,
                pass_fds=fds,
                start_new_session=True,  # Out of reach of the server's terminal, and a group that one signal ends.
            )
        self.process = births.identify(self.child.pid)

    async def release(self) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, b"\n")
        os.close(self._pipe)

    def abandon(self) -> None:
        os.close(self._pipe)


class HostBackend(ABC):
    name: str

    def __init__(self) -> None:
        self._children: dict[Process, subprocess.Popen[bytes]] = {}

    @abstractmethod
    def _spawn(self, spec: Spec, listener: int) -> HeldProcess: ...

    async def prepare(self, image: str) -> str:
        if image:
            raise CannotStart(
                f"The {self.name} sandbox does not support an image, such as {image}.",
                'Take it out of the environment, or set `sandbox = "docker"` in corral.toml.',
            )
        return ""

    async def launch(self, spec: Spec) -> HeldProcess:
        await self.prepare(spec.image)
        try:
            held = await asyncio.to_thread(self._listen_and_spawn, spec)
        except OSError as error:
            raise CannotStart(f"{error}.") from error
        self._children[held.process] = held.child
        return held

    def _listen_and_spawn(self, spec: Spec) -> HeldProcess:
        """The guest inherits its socket, so a node can connect at once and learns at once of a failed start."""
        spec.folder.create()
        spec.folder.socket.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            with short_address(spec.folder.socket) as address:
                listener.bind(address)
            listener.listen()
            return self._spawn(spec, listener.fileno())

    async def connect(self, folder: Folder, process: Process) -> Streams:
        with short_address(folder.socket) as address:
            return await asyncio.open_unix_connection(address)

    async def end(self, process: Process, grace: float) -> None:
        if not await _exits(process, grace):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await _exits(process, _KILL_SECONDS)
        if child := self._children.pop(process, None):
            child.poll()


def disk_check(limits: Limits) -> Check:
    detail = f"{limits.disk_mb} MB: the kernel holds each file to it, and the total is checked twice a second."
    return Check("disk limit", True, detail)


def last_words(folder: Folder) -> str:
    with suppress(OSError):
        if lines := folder.log.read_text(errors="replace").strip().splitlines():
            return lines[-1][:500].rstrip(".") + "."
    return "It did not answer, and left no message."


async def _exits(process: Process, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while births.is_alive(process):
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.005)
    return True

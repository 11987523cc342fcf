"""Sandboxes that are processes of this host: starting, reaching and ending them."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from corral.net.sockets import short_address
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
        self.process = Process(self.child.pid, _birth(self.child.pid) or "")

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


def own() -> Process:
    return _named(os.getpid())


@cache
def _named(pid: int) -> Process:
    return Process(pid, _birth(pid) or "")


def is_alive(process: Process) -> bool:
    return _birth(process.pid) == process.started


async def _exits(process: Process, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while is_alive(process):
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.005)
    return True


def _birth(pid: int) -> str | None:
    """When a living process started, in terms that a change of the clock leaves alone and a reboot does not."""
    if sys.platform == "linux":
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            return None
        state, moment = fields[0], fields[19] + b"@" + Path("/proc/sys/kernel/random/boot_id").read_bytes()
    else:
        listing = subprocess.run(["/bin/ps", "-o", "state=,lstart=", "-p", str(pid)], capture_output=True, env={})
        state, _, moment = listing.stdout.strip().partition(b" ")
    return None if state[:1] in (b"", b"Z") else moment.decode().strip()

"""Sandboxes that are containers: starting, reaching and ending them."""

import asyncio
import importlib
import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import structlog

from corral.sandbox import births, host, remedies
from corral.sandbox.backend import Check, Process, Spec, Streams
from corral.sandbox.containers import blueprint, crossing
from corral.sandbox.containers.facts import Facts, Image
from corral.sandbox.errors import CannotStart, NotPulled
from corral.sandbox.folder import TREES, Folder
from corral.sandbox.settings import ContainerSettings, Limits

if TYPE_CHECKING:
    from corral.sandbox.containers.engine import Engine

_SERVER = "corral.server"
"""A label that names the process which made a container."""
_NEEDS = "An image needs bash, and Python 3.11 or later as python3."

_log = structlog.get_logger()


def is_container(process: Process) -> bool:
    return process.pid == 0


@dataclass(slots=True)
class _Held:
    """Only a name. The container is made on its release, so a server that dies before that leaves nothing."""

    process: Process
    begin: Callable[[], Awaitable[None]]

    async def release(self) -> None:
        await self.begin()

    def abandon(self) -> None:
        pass


class Containers:
    name = "docker"
    isolated = True

    def __init__(self, settings: ContainerSettings) -> None:
        self._settings = settings
        self._met: tuple[Engine, Facts] | None = None
        self._pulls: dict[str, asyncio.Task[None]] = {}
        self._streams: dict[Process, list[asyncio.Task[None]]] = {}

    def path(self, folder: Folder, tree: str) -> str:
        return TREES[tree]

    async def meet(self) -> "tuple[Engine, Facts]":
        """Raises `CannotStart` until an engine has answered."""
        if not self._met:
            try:
                module = await asyncio.to_thread(importlib.import_module, "corral.sandbox.containers.engine")
            except ModuleNotFoundError:
                raise CannotStart("Corral's docker extra is not installed.", remedies.INSTALL_EXTRA) from None
            engine: Engine = module.Engine(self._settings.engine)
            facts = await engine.facts()
            # Podman's Docker API takes a request for another runtime, and ignores it.
            if facts.is_podman and (runtime := self._settings.runtime) not in (None, facts.default_runtime):
                raise CannotStart(
                    f"containers.runtime is {runtime}, but this Podman service uses {facts.default_runtime}.",
                    f"Start it with `podman --runtime {runtime} system service`, or say so in containers.conf.",
                )
            await _sweep(engine)
            self._met = engine, facts
        return self._met

    async def prepare(self, image: str) -> str:
        engine, _ = await self.meet()
        name = image or self._settings.image
        if found := await engine.image(name):
            return found.id
        if self._may_pull(name):
            if not (pull := self._pulls.get(name)):
                pull = self._pulls[name] = asyncio.create_task(_pull(engine, name))
                pull.add_done_callback(lambda _: (self._pulls.pop(name), pull.cancelled() or pull.exception()))
            await asyncio.shield(pull)
        return (await self._image(engine, name)).id

    async def launch(self, spec: Spec) -> _Held:
        engine, facts = await self.meet()
        image = await self._image(engine, spec.image or self._settings.image)
        try:
            description = await asyncio.to_thread(blueprint.draw, spec, image, facts, self._settings)
            spec.folder.log.write_bytes(b"")
        except OSError as error:
            raise CannotStart(f"{error}.") from error
        process = Process(0, f"corral-{secrets.token_hex(8)}")
        description["Labels"] = {
            _SERVER: f"{os.getpid()} {births.own().started}",
            "corral.folder": str(spec.folder.root),
        }

        async def log_output(attached: asyncio.Event) -> None:
            async with engine.output(process.started) as stream:
                attached.set()
                while message := await stream.read_out():
                    crossing.note(spec.folder.log, message.data)

        async def begin() -> None:
            await engine.create(process.started, description)
            attached = asyncio.Event()
            self._follow(process, spec.folder, log_output(attached), attached.set)
            await attached.wait()
            try:
                await engine.start(process.started)
            except CannotStart as error:
                remedy = error.remedy or (_NEEDS if "python3" in error.cause else "")
                raise CannotStart(f"{facts.product} could not start {image.name}: {error.cause}", remedy) from None

        return _Held(process, begin)

    async def connect(self, folder: Folder, process: Process) -> Streams:
        key = folder.key.read_bytes()
        sockets = crossing.sockets_of(folder)
        near, far = [await asyncio.open_unix_connection(sock=end) for end in socket.socketpair()]

        async def ferry() -> None:
            engine, _ = await self.meet()
            async with engine.execute(process.started, [*blueprint.FERRY, *sockets], blueprint.FERRY_USER) as stream:
                await crossing.cross(stream, far, sockets, folder.log)

        self._follow(process, folder, ferry(), far[1].close)
        near[1].write(key)
        return near

    async def end(self, process: Process, grace: float) -> None:
        if not is_container(process):
            return
        if streams := list(self._streams.get(process, ())):
            await asyncio.wait(streams, timeout=grace)
        try:
            engine, _ = await self.meet()
            await engine.remove(process.started)
        except CannotStart as error:
            # Without a node its guest exits, and the engine removes it then.
            _log.warning("container not removed", container=process.started, cause=error.cause)
        finally:
            for stream in streams:
                stream.cancel()
        await asyncio.gather(*streams, return_exceptions=True)

    def explain(self, folder: Folder, process: Process) -> tuple[str, str]:
        return host.last_words(folder), _NEEDS

    async def checks(self, limits: Limits) -> list[Check]:
        _, facts = await self.meet()
        runtime = f", under {self._settings.runtime}" if self._settings.runtime else ""
        works = f"{facts.product} runs commands in {self._settings.image}{runtime}, with no network or capabilities."
        remedy = "Use cgroups v2, and for a rootless engine delegate its memory and pids controllers."
        memory = Check("memory limit", True, f"{limits.memory_mb} MB, checked twice a second, under a cgroup ceiling.")
        if not facts.limits_memory:
            memory = Check("memory limit", None, f"{limits.memory_mb} MB, checked only twice a second.", remedy)
        processes = Check("process limit", True, f"{limits.processes} processes and threads, held by the kernel.")
        if not facts.limits_processes:
            processes = Check("process limit", None, "None on this engine.", remedy)
        return [Check("sandbox", True, works), memory, processes, host.disk_check(limits)]

    def _may_pull(self, name: str) -> bool:
        """An engine's requests pass no egress rule, so a key's holder may not send it to just any host."""
        return name == self._settings.image or any(fnmatchcase(name, pattern) for pattern in self._settings.pull)

    async def _image(self, engine: "Engine", name: str) -> Image:
        if found := await engine.image(name):
            return found
        cause = f"The container engine has no image {name}."
        if self._may_pull(name):
            raise NotPulled(cause, f"The server will pull it. To do so now, run `docker pull {name}`.")
        raise CannotStart(cause, "Pull or build it on the server's machine, or allow it in containers.pull.")

    def _follow(
        self, process: Process, folder: Folder, stream: Coroutine[Any, Any, None], then: Callable[[], None]
    ) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._streams[process].remove(task)
            if not self._streams[process]:
                del self._streams[process]
            if not task.cancelled() and (error := task.exception()):
                cause = error.cause if isinstance(error, CannotStart) else repr(error)
                with suppress(OSError):
                    if not folder.log.stat().st_size:  # The guest's own words say more.
                        crossing.note(folder.log, f"{cause}\n".encode())
            then()

        self._streams.setdefault(process, []).append(task := asyncio.create_task(stream))
        task.add_done_callback(ended)


async def _pull(engine: "Engine", name: str) -> None:
    _log.info("pulling an image", image=name)
    try:
        await engine.pull(name)
    except CannotStart as error:
        remedy = error.remedy or f"If it needs a login, run `docker pull {name}` on the server's machine."
        raise CannotStart(f"The image {name} could not be pulled: {error.cause}", remedy) from None


async def _sweep(engine: "Engine") -> None:
    """A container removes itself when it ends. But one whose server died while making it has never begun."""
    for container, server in (await engine.not_running(_SERVER)).items():
        pid, _, started = server.partition(" ")
        with suppress(CannotStart):
            if not births.is_alive(Process(int(pid), started)):
                await engine.remove(container)

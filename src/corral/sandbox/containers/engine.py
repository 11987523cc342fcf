"""What Corral asks of Docker or Podman. Each failure is a `CannotStart`."""

import asyncio
import os
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
from aiodocker import Docker, DockerError
from aiodocker.stream import Stream

from corral.sandbox import remedies
from corral.sandbox.containers.facts import Facts, Image
from corral.sandbox.errors import CannotStart

_SECONDS, _PULL_SECONDS, _REMOVAL_SECONDS = 60, 1800, 10
_NOT_FOUND, _UNREACHABLE = 404, 900


class Engine:
    """Each operation has a connection of its own, so there is nothing to close and no pool to exhaust."""

    def __init__(self, address: str | None) -> None:
        self._address, self._api_version = address, "auto"

    async def facts(self) -> Facts:
        async with self._client() as docker:
            version, info = await asyncio.gather(docker.version(), docker.system.info())
        # Docker says so among its options, and Podman in a field of its own.
        rootless = bool(info.get("Rootless")) or "name=rootless" in (info.get("SecurityOptions") or ())
        ignores_limits = rootless and info.get("CgroupVersion") == "1"
        return Facts(
            is_podman=any("Podman" in component["Name"] for component in version.get("Components", ())),
            version=version["Version"],
            rootless=rootless,
            limits_memory=bool(info.get("MemoryLimit")) and not ignores_limits,
            limits_processes=bool(info.get("PidsLimit")) and not ignores_limits,
            default_runtime=Path(info["DefaultRuntime"]).name,
        )

    async def image(self, name: str) -> Image | None:
        async with self._client() as docker:
            try:
                found = await docker.images.inspect(name)
            except DockerError as error:
                if error.status == _NOT_FOUND:
                    return None
                raise
        config = found.get("Config") or {}
        return Image(
            name=name,
            id=found["Id"],
            architecture=found["Architecture"],
            variables=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
            has_healthcheck=bool(config.get("Healthcheck")),
            volumes=[posixpath.normpath(f"/{path.lstrip('/')}") for path in config.get("Volumes") or ()],
        )

    async def pull(self, name: str) -> None:
        async with self._client(_PULL_SECONDS) as docker:
            await docker.images.pull(name)

    async def create(self, name: str, description: Mapping[str, Any]) -> None:
        async with self._client() as docker:
            await docker.containers.create(description, name=name)

    async def start(self, name: str) -> None:
        async with self._client() as docker:
            await docker.containers.container(name).start()

    async def not_running(self, label: str) -> dict[str, str]:
        """The label's value for each container that has it."""
        async with self._client() as docker:
            found = await docker.containers.list(all=True, filters=f'{{"label": ["{label}"]}}')
        return {each.id: each["Labels"][label] for each in found if each["State"] not in ("running", "paused")}

    async def remove(self, name: str) -> None:
        """Returns once it is gone. An engine that is already removing it refuses, so this asks again."""
        async with self._client(_REMOVAL_SECONDS) as docker:
            while True:
                try:
                    return await docker.containers.container(name).delete(force=True, v=True)
                except DockerError as error:
                    if error.status == _NOT_FOUND:
                        return None
                    if error.status == _UNREACHABLE:
                        raise
                await asyncio.sleep(0.1)

    @asynccontextmanager
    async def output(self, name: str) -> AsyncIterator[Stream]:
        """What the container's first process prints."""
        async with (
            self._client(None) as docker,
            _opened(docker.containers.container(name).attach(stdout=True, stderr=True)) as stream,
        ):
            yield stream

    @asynccontextmanager
    async def execute(self, name: str, argv: Sequence[str], user: str) -> AsyncIterator[Stream]:
        """A further process. Attaching to the first would not do: Podman closes its stdin when a client leaves."""
        async with self._client(None) as docker:
            async with asyncio.timeout(_SECONDS):
                process = await docker.containers.container(name).exec(argv, stdin=True, user=user)
            async with _opened(process.start(detach=False)) as stream:
                yield stream

    @asynccontextmanager
    async def _client(self, seconds: float | None = _SECONDS) -> AsyncIterator[Docker]:
        try:
            async with asyncio.timeout(seconds), self._connect() as docker:
                if type(docker.connector) is not aiohttp.UnixConnector:  # That for SSH is a subclass.
                    raise _elsewhere("of Docker's current context")
                yield docker
                self._api_version = docker.api_version
        except DockerError as error:
            remedy = remedies.START_ENGINE if error.status == _UNREACHABLE else ""
            raise CannotStart(f"{error.message.strip()[:600].rstrip('.')}.", remedy) from None
        except (aiohttp.ClientError, OSError) as error:
            cause = str(error) or "it took too long"
            raise CannotStart(f"The container engine did not answer: {cause}.", remedies.START_ENGINE) from None

    def _connect(self) -> Docker:
        address = self._address or os.environ.get("DOCKER_HOST")
        if not address:
            try:
                return Docker(api_version=self._api_version)
            except AssertionError:  # Docker has neither a context nor a socket here.
                address = _podman_socket()
        if not address.startswith("unix://"):
            raise _elsewhere(f"at {address}")
        return Docker(address, api_version=self._api_version)


def _elsewhere(which: str) -> CannotStart:
    """It would mount another machine's folders in place of the session's."""
    return CannotStart(f"The container engine {which} is not on this machine.", remedies.START_ENGINE)


def _podman_socket() -> str:
    for folder in filter(None, (os.environ.get("XDG_RUNTIME_DIR"), "/run")):
        if os.access(path := Path(folder, "podman/podman.sock"), os.W_OK):
            return f"unix://{path}"
    raise CannotStart("Neither Docker nor Podman is running.", remedies.START_ENGINE)


@asynccontextmanager
async def _opened(stream: Stream) -> AsyncIterator[Stream]:
    async with asyncio.timeout(_SECONDS):
        await stream.__aenter__()
    try:
        yield stream
    finally:
        with suppress(AssertionError, OSError, RuntimeError):  # Each way in which it finds its connection gone.
            await stream.close()

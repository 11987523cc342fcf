"""Starting a sandbox, finding it again and stopping it, on any back end."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from corral.sandbox import bundle
from corral.sandbox.automatic import Automatic
from corral.sandbox.backend import Backend, Process, Spec
from corral.sandbox.bubblewrap import Bubblewrap
from corral.sandbox.connection import Connection
from corral.sandbox.containers import Containers
from corral.sandbox.errors import CannotStart, Lost
from corral.sandbox.folder import Folder
from corral.sandbox.settings import SandboxSettings
from corral.sandbox.unsafe import UnsafeHost

_EXIT_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Sandbox:
    backend: Backend
    process: Process
    incarnation: str
    guest: Connection
    outdated: bool
    """Its guest is from another release, and understands only `hello`, `collect` and `stop`."""

    async def stop(self) -> None:
        reachable = not self.guest.closed.is_set()
        self.guest.stop()
        await self.backend.end(self.process, _EXIT_SECONDS if reachable else 0)


def choose_backend(settings: SandboxSettings) -> Backend:
    match settings.sandbox:
        case "bubblewrap":
            return Bubblewrap()
        case "docker":
            return Containers(settings.containers)
        case "unsafe-host":
            return UnsafeHost()
        case None:
            return Automatic(settings.containers)


async def start(backend: Backend, spec: Spec, record: Callable[[Process], Awaitable[None]] | None = None) -> Sandbox:
    """The sandbox is held until `record` returns, so no crash can leave one running that nobody knows of."""
    held = await backend.launch(spec)
    sandbox = None
    try:
        try:
            if record:
                await record(held.process)
        except BaseException:
            held.abandon()
            raise
        await held.release()
        sandbox = await attach(backend, spec.folder, spec.incarnation, held.process)
    finally:
        if not sandbox:
            await backend.end(held.process, 0.2)  # Time enough to say why it failed.
    if not sandbox:
        raise CannotStart(*backend.explain(spec.folder, held.process))
    return sandbox


async def attach(backend: Backend, folder: Folder, incarnation: str, process: Process) -> Sandbox | None:
    """None if that incarnation does not answer."""
    try:
        guest = Connection(await backend.connect(folder, process))
    except (FileNotFoundError, ConnectionError):
        return None
    sandbox = None
    try:
        hello = await guest.hello()
        if hello.incarnation == incarnation:
            sandbox = Sandbox(backend, process, incarnation, guest, outdated=hello.version != bundle.VERSION)
    except Lost:
        return None
    finally:
        if not sandbox:
            guest.close("was not the one expected")
    return sandbox

"""One session's sandbox, through all its incarnations."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import structlog

from corral.domain.errors import NotFound, Unavailable
from corral.domain.hands import OWN
from corral.domain.ids import new_id
from corral.domain.scope import Scope
from corral.hands import mounting, salvage
from corral.hands.access import SessionAccess
from corral.hands.checkpoints import Keeper
from corral.hands.grants import GrantSource
from corral.hands.node import Node
from corral.ports import Mount, Mounted
from corral.sandbox import lifecycle
from corral.sandbox.backend import Process, Spec
from corral.sandbox.errors import CannotStart, Lost
from corral.sandbox.folder import Folder
from corral.sandbox.lifecycle import Sandbox
from corral.store import Quick, placements
from corral.store.placements import Placement

_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Kit:
    """What tells one of a session's hands from another."""

    name: str
    folder: Folder
    mounts: Sequence[Mount]
    grants: Sequence[GrantSource]


class Hand:
    """A sandbox that `ready` or `find` returns is in service until the caller's next await."""

    def __init__(
        self, node: Node, workspace_id: str, session_id: str, kit: Kit | None = None, keeper: type[Keeper] = Keeper
    ) -> None:
        self._kit = kit or Kit(OWN, node.folder(workspace_id, session_id), node.mounts, node.grants)
        self.folder = self._kit.folder
        self.access = SessionAccess(node, self.folder, self._kit.grants, workspace_id, session_id)
        self.keeper = keeper(node, workspace_id, session_id, self.stop)
        self.uncollected: set[str] = set()
        """Calls that were sent, and whose results no brain has been given."""
        self.news: list[str] = []
        """What went wrong with the mounts, until a tool result has told the model."""
        self.pause = asyncio.Lock()
        """No writing call begins while this is held."""
        self._node, self._workspace_id, self._session_id = node, workspace_id, session_id
        self._sandbox: Sandbox | None = None
        self._starting: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()
        self._users = 0
        self._last_used = time.monotonic()

    def current(self) -> Sandbox | None:
        """The sandbox, if it is known to be up. Asking puts off its idle limit."""
        self._last_used = time.monotonic()
        return self._sandbox if self._sandbox and not self._sandbox.guest.closed.is_set() else None

    async def ready(self, scope: Scope) -> Sandbox:
        """A sandbox that can take new calls."""
        if scope.environment.is_self_hosted:
            raise CannotStart("The session's environment is self-hosted, so only its worker runs commands.")
        await self.keeper.catch_up()
        sandbox = await self.find()
        if sandbox and sandbox.outdated:
            with suppress(Lost):
                for call in (await sandbox.guest.hello()).running:
                    await sandbox.guest.collect(call, self._node.limits.max_command_seconds)
        if not sandbox or sandbox.outdated:
            async with self._node.berths.granted(self):
                await self._join_start(scope)
            sandbox = self.current()
        if not sandbox:
            raise CannotStart("It stopped as soon as it had started.")
        return sandbox

    async def find(self) -> Sandbox | None:
        """The sandbox that is up, if any. It may date from before this server."""
        if not self.current():
            await self._alone(self._attach)
        return self.current()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._last_used = time.monotonic()

    @property
    def ids(self) -> tuple[str, str]:
        return self._workspace_id, self._session_id

    @property
    def unused_seconds(self) -> float | None:
        return time.monotonic() - self._last_used if self._sandbox and not self._users else None

    async def give_way(self) -> None:
        last_used = self._last_used

        async def leave() -> None:
            if await self._has_running_call():
                self._last_used = time.monotonic()
            elif not self._users and self._last_used == last_used:
                await self._retire()

        await self._alone(leave)

    async def stop(self) -> None:
        await self.cancel_start()
        await self._alone(self._attach, self._retire)

    async def destroy(self) -> None:
        await self.cancel_start()
        await self.keeper.wait()
        await self._alone(self._attach, self._retire, lambda: asyncio.to_thread(self.folder.remove))

    async def close(self) -> None:
        """Leaves a sandbox with work in it for the next server."""

        async def let_go() -> None:
            if self._sandbox and await self._busy():
                sandbox, self._sandbox = self._sandbox, None
                sandbox.guest.close("was left for the next server")
            await self._retire()

        await self._alone(let_go)

    async def cancel_start(self) -> None:
        if self._starting and self._starting.cancel():
            await asyncio.wait([self._starting])

    async def _join_start(self, scope: Scope) -> None:
        """Callers share one start, and may leave it. Pulls and mounts can take minutes, so they hold no lock."""

        async def start() -> None:
            if self._node.closing:
                raise Unavailable("The server is shutting down.")
            await self._node.backend.prepare(scope.environment.sandbox.image)
            try:
                mounted = await mounting.prepare(self._node, self._kit.mounts, scope, self.folder)
                self.news = [problem.message for problem in mounted.problems]
                await self.keeper.mounted(bind.target for bind in mounted.binds)
                await self._alone(lambda: self._start(scope, mounted))
            except NotFound:
                await asyncio.to_thread(self.folder.remove)  # The session was deleted meanwhile.
                raise

        if not self._starting or self._starting.done():
            self._starting = self._node.spawn(self._berthed(start))
        await asyncio.wait([starting := self._starting])
        if starting.cancelled():
            raise CannotStart("It was stopped while its files were being prepared.")
        starting.result()

    async def _berthed(self, work: Callable[[], Awaitable[None]]) -> None:
        with self._node.berths.held(self):
            await work()
            async with self._lock:  # A sandbox that is being stopped still takes its room.
                pass

    async def _alone(self, *steps: Callable[[], Awaitable[None]]) -> None:
        """Changes happen one at a time, and finish even if whoever asked for them is cancelled."""

        async def change() -> None:
            async with self._lock:
                for step in steps:
                    await step()

        await asyncio.shield(self._node.spawn(change()))

    async def _attach(self) -> None:
        """Afterwards there is a live sandbox with its row, or neither."""
        if self._sandbox:
            if not self.current():
                await self._retire()
            return
        row = await self._node.store.read(
            self._workspace_id, Quick(lambda tx: placements.get(tx, self._session_id, self._kit.name))
        )
        if row and row.node == self._node.name:
            process = Process(row.pid, row.started)
            if sandbox := await lifecycle.attach(self._node.backend, self.folder, row.incarnation, process):
                await self.access.resume()
                self._adopt(sandbox)
            else:
                await self._node.backend.end(process, 0)
                await self._release(row.incarnation)

    async def _start(self, scope: Scope, mounted: Mounted) -> None:
        if (sandbox := self.current()) and not sandbox.outdated:
            return
        node, incarnation = self._node, new_id("sbox")
        if node.closing:
            raise Unavailable("The server is shutting down.")
        await self._retire()

        async def claim(process: Process) -> None:
            ids = self._workspace_id, self._session_id, self._kit.name, node.name, incarnation
            row = Placement(*ids, process.pid, process.started)
            if not await node.store.write(self._workspace_id, Quick(lambda tx: placements.claim(tx, row))):
                raise CannotStart("Another server has started one for this session.")

        try:
            spec = await self.access.equip(await self._spec(scope, incarnation, mounted))
            self._adopt(await lifecycle.start(node.backend, spec, claim))
        except CannotStart:
            await self._release(incarnation)
            raise
        finally:
            if not self._sandbox:
                await self.access.close()

    async def _spec(self, scope: Scope, incarnation: str, mounted: Mounted) -> Spec:
        limits, hidden, image = self._node.limits, [self._node.data_folder], scope.environment.sandbox.image
        return Spec(incarnation, self.folder, limits, mounted.binds, mounted.environment, hidden, image=image)

    def _adopt(self, sandbox: Sandbox) -> None:
        self._sandbox, self._last_used = sandbox, time.monotonic()
        watcher = asyncio.create_task(self._berthed(lambda: self._watch(sandbox)))
        self._node.watchers.add(watcher)
        watcher.add_done_callback(self._node.watchers.discard)

    async def _watch(self, sandbox: Sandbox) -> None:
        """Clears the sandbox away when it dies or has been idle for too long."""

        async def review() -> None:
            if self._sandbox is sandbox and self._idle_in() <= 0 and await self._has_running_call():
                self._last_used = time.monotonic()
            if self._sandbox is sandbox and (sandbox.guest.closed.is_set() or self._idle_in() <= 0):
                await self._retire()

        while self._sandbox is sandbox:
            with suppress(TimeoutError):
                await asyncio.wait_for(sandbox.guest.closed.wait(), self._idle_in())
            if self._sandbox is sandbox:
                await self._alone(review)

    def _idle_in(self) -> float:
        return self._node.limits.idle_seconds - (0 if self._users else time.monotonic() - self._last_used)

    async def _has_running_call(self) -> bool:
        with suppress(Lost):
            return bool(self._sandbox and (await self._sandbox.guest.hello()).running)
        return False

    async def _busy(self) -> bool:
        return bool(self.current() and self.uncollected) or await self._has_running_call()

    async def _retire(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        await self.access.close()
        if sandbox:
            journal = await salvage.gather(sandbox)
            await sandbox.stop()
            if journal:  # Only now that it has stopped is the journal known to be complete.
                await asyncio.to_thread(salvage.save, self.folder, journal)
            self.uncollected.clear()
            await self._release(sandbox.incarnation)

    async def _release(self, incarnation: str) -> None:
        try:
            await self._node.store.write(
                self._workspace_id,
                Quick(lambda tx: placements.release(tx, self._session_id, self._kit.name, incarnation)),
            )
        except Unavailable as error:
            # The next look at the row finds its process gone, and tries again.
            _log.warning("placement not released", session_id=self._session_id, cause=error.message)

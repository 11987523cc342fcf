"""Which sessions a hands node holds: it shows that it is alive, turns away those that have moved, and hands over."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from weakref import WeakValueDictionary

import structlog

from corral.cluster.directory import Directory, Moved
from corral.domain.errors import CorralError, NotFound, Unavailable
from corral.domain.scope import Scope
from corral.hands import Hands
from corral.models.lru import Lru
from corral.store import ANY_WORKSPACE, Store, homes, placements
from corral.store.homes import Home

REMEMBERED = 100_000
SWEEP_SECONDS = 60

logger = structlog.get_logger()


class Tenancy:
    def __init__(self, store: Store, hands: Hands, directory: Directory, name: str, url: str) -> None:
        self._store, self._hands, self._directory, self.name, self._url = store, hands, directory, name, url
        self._terms = Lru[int](REMEMBERED)
        self._doors: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._serving: Counter[str] = Counter()
        self._bound: set[tuple[str, str]] = set()
        """Threads with a call that is bound to a sandbox here, and has not ended."""
        self._draining = False
        self._unsaved: set[str] = set()
        """Sessions that have to stay during a drain, since their files could not be saved."""
        self._was_silent = asyncio.Event()

    async def report(self) -> None:
        await self._store.write(
            ANY_WORKSPACE, partial(homes.report, node=self.name, url=self._url, draining=self._draining)
        )

    async def keep_reporting(self, takeover_seconds: float) -> None:
        reported_at = time.time()  # Unlike the monotonic clock, this one runs while a machine is suspended.
        while True:
            await asyncio.sleep(takeover_seconds / 4)
            with suppress(Unavailable):
                began = time.time()
                await self.report()
                if time.time() - reported_at > takeover_seconds:
                    self._was_silent.set()
                reported_at = began

    async def keep_sweeping(self) -> None:
        while True:
            self._was_silent.clear()
            try:
                await self._sweep()
            except (CorralError, OSError) as error:
                logger.warning("sandboxes not swept", reason=str(error))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._was_silent.wait(), SWEEP_SECONDS)

    @asynccontextmanager
    async def serving(self, workspace_id: str, session_id: str, *, may_leave: bool) -> AsyncIterator[None]:
        """Raises `Moved` if the session is not this node's, or has just been handed over."""
        async with self._door(session_id):
            if not (home := await self._home_if_here(workspace_id, session_id)):
                raise Moved
            if self._terms.get(session_id) not in (None, home.term):
                await self._discard(workspace_id, session_id)
            self._terms.put(session_id, home.term)
            if may_leave and self._draining and await self._hand_over(workspace_id, session_id):
                raise Moved
            self._serving[session_id] += 1
        try:
            yield
        finally:
            self._serving[session_id] -= 1
            if not self._serving[session_id]:
                del self._serving[session_id]

    def expect_call(self, scope: Scope) -> None:
        self._bound.add((scope.session_id, scope.thread_id))

    def call_ended(self, scope: Scope) -> None:
        self._bound.discard((scope.session_id, scope.thread_id))

    async def drain(self, seconds: float) -> None:
        """Moves each session that has a sandbox here as soon as no call of its is under way."""

        async def leave(workspace_id: str, session_id: str) -> None:
            async with self._door(session_id):
                await self._hand_over(workspace_id, session_id)

        self._draining, read = True, partial(self._store.read, ANY_WORKSPACE)
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(seconds):
                await self.report()
                # With no other node to go to, the sessions wait for this one to come back.
                while await read(self._directory.has_room):
                    rows = await read(partial(placements.on_node, node=self.name))
                    placed = {(row.workspace_id, row.session_id) for row in rows if row.session_id not in self._unsaved}
                    if not (placed or self._serving):
                        return
                    await asyncio.gather(*(leave(*ids) for ids in placed))
                    await asyncio.sleep(0.1)

    async def _hand_over(self, workspace_id: str, session_id: str) -> bool:
        busy = self._serving[session_id] or any(bound == session_id for bound, _ in self._bound)
        if busy or session_id in self._unsaved or not await self._store.read(workspace_id, self._directory.has_room):
            return False
        try:
            with suppress(NotFound):
                await self._hands.checkpoints.save(workspace_id, session_id)
        except CorralError as error:
            logger.warning("session not handed over", session_id=session_id, reason=error.message)
            self._unsaved.add(session_id)
            return False
        await self._hands.stop(workspace_id, session_id)
        if home := await self._home_if_here(workspace_id, session_id):
            with suppress(NotFound):
                await self._store.write(workspace_id, partial(self._directory.move, session_id, home))
        return True

    async def _sweep(self) -> None:
        """Removes the sandboxes and files of sessions that were moved or deleted while this node was silent."""
        await self._hands.end_abandoned()
        here = await asyncio.to_thread(self._hands.sessions_on_disk)
        for ids in here - await self._store.read(ANY_WORKSPACE, partial(homes.at, node=self.name)):
            async with self._door(ids[1]):
                if not await self._home_if_here(*ids):
                    await self._discard(*ids)

    async def _discard(self, workspace_id: str, session_id: str) -> None:
        """The folder may hold writes that the model has been told are lost."""
        await self._hands.forget(workspace_id, session_id)
        await self._hands.destroy(workspace_id, session_id)
        self._bound = {bound for bound in self._bound if bound[0] != session_id}

    async def _home_if_here(self, workspace_id: str, session_id: str) -> Home | None:
        home = await self._store.read(workspace_id, partial(homes.get, session_id=session_id))
        return home if home and home.node == self.name else None

    def _door(self, session_id: str) -> asyncio.Lock:
        return self._doors.setdefault(session_id, asyncio.Lock())

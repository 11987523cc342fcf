"""Which sessions a hands node holds: it shows that it is alive, turns away those that have moved, and hands over."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from weakref import WeakValueDictionary

from corral.cluster.directory import Directory, Moved
from corral.domain.errors import NotFound, Unavailable
from corral.domain.scope import Scope
from corral.hands import Hands
from corral.models.lru import Lru
from corral.store import ANY_WORKSPACE, Store, homes, placements

REMEMBERED = 100_000


class Tenancy:
    def __init__(self, store: Store, hands: Hands, directory: Directory, name: str, url: str) -> None:
        self._store, self._hands, self._directory, self.name, self._url = store, hands, directory, name, url
        self._terms = Lru[int](REMEMBERED)
        self._doors: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._serving: Counter[str] = Counter()
        self._bound: set[tuple[str, str]] = set()
        """Threads with a call that is bound to a sandbox here, and has not ended."""
        self._draining = False

    async def report(self) -> None:
        await self._store.write(
            ANY_WORKSPACE, partial(homes.report, node=self.name, url=self._url, draining=self._draining)
        )

    async def keep_reporting(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            with suppress(Unavailable):
                await self.report()

    async def sweep(self) -> None:
        """Removes the sandboxes and files of sessions that have moved away while this node was down."""
        await self._hands.end_abandoned()
        here = await asyncio.to_thread(self._hands.sessions_on_disk)
        for ids in here - await self._store.read(ANY_WORKSPACE, partial(homes.at, node=self.name)):
            async with self._doors.setdefault(ids[1], asyncio.Lock()):
                if self._terms.get(ids[1]) is None:
                    await self._hands.destroy(*ids)

    @asynccontextmanager
    async def serving(self, workspace_id: str, session_id: str, *, may_leave: bool) -> AsyncIterator[None]:
        """Raises `Moved` if the session is not this node's, or has just been handed over."""
        async with self._doors.setdefault(session_id, asyncio.Lock()):
            home = await self._store.read(workspace_id, partial(homes.get, session_id=session_id))
            if home is None or home.node != self.name:
                raise Moved
            if self._terms.get(session_id) not in (None, home.term):
                await self._hands.forget(workspace_id, session_id)
            self._terms.put(session_id, home.term)
            if may_leave and self._draining and await self._hand_over(workspace_id, session_id):
                raise Moved
            self._serving[session_id] += 1
        try:
            yield
        finally:
            self._serving -= Counter([session_id])

    def expect_call(self, scope: Scope) -> None:
        self._bound.add((scope.session_id, scope.thread_id))

    def call_ended(self, scope: Scope) -> None:
        self._bound.discard((scope.session_id, scope.thread_id))

    async def drain(self, seconds: float) -> None:
        """Moves each session that has a sandbox here as soon as no call of its is under way."""
        self._draining, deadline = True, time.monotonic() + seconds
        with suppress(Unavailable):  # With no other node to go to, the sessions wait for this one to come back.
            await self.report()
            while time.monotonic() < deadline:
                placed = await self._store.read(ANY_WORKSPACE, partial(placements.on_node, node=self.name))
                for each in placed:
                    async with self._doors.setdefault(each.session_id, asyncio.Lock()):
                        await self._hand_over(each.workspace_id, each.session_id)
                if not (placed or self._serving) or not await self._store.read(ANY_WORKSPACE, self._directory.has_room):
                    return
                await asyncio.sleep(0.1)

    async def _hand_over(self, workspace_id: str, session_id: str) -> bool:
        busy = self._serving[session_id] or any(bound == session_id for bound, _ in self._bound)
        if busy or not await self._store.read(workspace_id, self._directory.has_room):
            return False
        with suppress(NotFound):
            await self._hands.checkpoints.save(workspace_id, session_id)
            await self._hands.stop(workspace_id, session_id)
            home = await self._store.read(workspace_id, partial(homes.get, session_id=session_id))
            if home and home.node == self.name:
                await self._store.write(workspace_id, partial(self._directory.move, session_id, home))
        return True

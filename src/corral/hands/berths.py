"""The cap on a machine's live sandboxes, and the queue for them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import structlog

from corral.domain.errors import Unavailable
from corral.store import ANY_WORKSPACE, Store, occupancy
from corral.store.occupancy import Occupancy

MID_TURN_SECONDS = 60
"""A session that is in a turn keeps its sandbox for this long after a call, since its next call is likely near."""
LOOK_AGAIN_SECONDS = 0.25

_UNKNOWN = Occupancy(owner="", in_turn=False)

logger = structlog.get_logger()


class Occupant(Protocol):
    @property
    def ids(self) -> tuple[str, str]:
        """Its workspace and session."""

    @property
    def unused_seconds(self) -> float | None:
        """None unless it has a sandbox that nobody is using."""

    async def give_way(self) -> None:
        """Stops its sandbox, unless that turns out to be in use."""


@dataclass(eq=False)
class _Wait:
    occupant: Occupant
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Berths:
    """A free berth goes to whichever key holds the fewest, and among equals to whoever came first."""

    def __init__(self, store: Store, size: int) -> None:
        self._store, self.size = store, size
        self._claims: Counter[Occupant] = Counter()
        self._queue: list[_Wait] = []
        self._freed = asyncio.Event()
        self._serving: asyncio.Task[None] | None = None

    @property
    def taken(self) -> int:
        return len(self._claims)

    @property
    def waiting(self) -> int:
        return len({wait.occupant for wait in self._queue})

    @contextmanager
    def held(self, occupant: Occupant) -> Iterator[None]:
        """Counts a sandbox that is there already, or whose berth has been granted."""
        self._claims[occupant] += 1
        try:
            yield
        finally:
            self._drop(occupant)

    @asynccontextmanager
    async def granted(self, occupant: Occupant) -> AsyncIterator[None]:
        """Waits for a berth. Being cancelled gives up the place in the queue."""
        wait = _Wait(occupant)
        try:
            if occupant in self._claims or (not self._queue and self.taken < self.size):
                self._grant(wait)
            else:
                logger.info("waiting for a sandbox", session_id=occupant.ids[1], max_sandboxes=self.size)
                self._queue.append(wait)
                if not self._serving or self._serving.done():
                    self._serving = asyncio.create_task(self._serve())
            await wait.over.wait()
            yield
        finally:
            if wait.over.is_set():
                self._drop(occupant)
            else:
                self._queue.remove(wait)

    def _grant(self, wait: _Wait) -> None:
        self._claims[wait.occupant] += 1
        wait.over.set()

    def _drop(self, occupant: Occupant) -> None:
        self._claims[occupant] -= 1
        if not self._claims[occupant]:
            del self._claims[occupant]
            self._freed.set()

    async def _serve(self) -> None:
        while self._queue:
            self._freed.clear()
            everyone = [*self._claims, *(wait.occupant for wait in self._queue)]
            with suppress(Unavailable):
                rows = await self._store.read(ANY_WORKSPACE, partial(occupancy.of, ids={one.ids for one in everyone}))
                known = {one: rows.get(one.ids, _UNKNOWN) for one in everyone}
                self._admit(known)
                leaving = self._idle(known)[: self.waiting]
                await asyncio.gather(*(one.give_way() for one in leaving), return_exceptions=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._freed.wait(), LOOK_AGAIN_SECONDS)

    def _admit(self, known: Mapping[Occupant, Occupancy]) -> None:
        while self.taken < self.size and (ready := [wait.occupant for wait in self._queue if wait.occupant in known]):
            shares = Counter(known.get(holder, _UNKNOWN).owner for holder in self._claims)
            chosen = min(ready, key=lambda one: shares[known[one].owner])
            for wait in [wait for wait in self._queue if wait.occupant is chosen]:
                self._queue.remove(wait)
                self._grant(wait)

    def _idle(self, known: Mapping[Occupant, Occupancy]) -> list[Occupant]:
        """Those whose turns are over come first, and of those the longest unused."""
        if self.taken < self.size:
            return []
        unused = {one: seconds for one in self._claims if one in known and (seconds := one.unused_seconds) is not None}
        idle = [one for one, seconds in unused.items() if not known[one].in_turn or seconds >= MID_TURN_SECONDS]
        return sorted(idle, key=lambda one: (known[one].in_turn, -unused[one]))

"""Lets in the sessions that move to a hands node, a few at a time.

Each needs its files and a new sandbox. If all those of a lost node shared the cores, each would be as late as the last.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

PLACES_PER_CORE = 2
LONGEST_STAY_SECONDS = 1
"""A session that takes longer is waiting for a download or a command, and not for a core."""


class Arrivals:
    def __init__(self, cores: int = os.cpu_count() or 1) -> None:
        self._places = asyncio.Semaphore(PLACES_PER_CORE * cores)

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[None]:
        await self._places.acquire()
        with ExitStack() as place:
            place.callback(self._places.release)
            timer = asyncio.get_running_loop().call_later(LONGEST_STAY_SECONDS, place.close)
            place.callback(timer.cancel)
            yield

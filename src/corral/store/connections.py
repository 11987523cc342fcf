"""Opens connections to PostgreSQL, and cuts them all when it stops answering.

A deadline for each statement could not tell a slow one from a frozen server. A pulse on a connection of its own can.
"""

import asyncio
from contextlib import suppress
from weakref import WeakSet

import asyncpg

PULSE_SECONDS = 2
LONGEST_SILENCE = 8

# A frozen holder of a session's row would otherwise keep every other brain out.
_LIMITS = {"idle_in_transaction_session_timeout": "5s"}


class Connections:
    def __init__(self, url: str) -> None:
        self._url = url
        self._open: WeakSet[asyncpg.Connection] = WeakSet()
        self._is_silent = False
        self._watching = asyncio.create_task(self._watch())

    async def open(self) -> asyncpg.Connection:
        with suppress(TimeoutError):
            if not self._is_silent:
                self._open.add(connection := await self._connect())
                return connection
        raise TimeoutError(f"it has not answered for {LONGEST_SILENCE} seconds")

    async def close(self) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(PULSE_SECONDS)
            try:
                await self._take_pulse()
            except TimeoutError:
                self._is_silent = True
                for connection in list(self._open):
                    connection.terminate()
            except Exception:  # Of any kind, since nothing else would ever end a silence.
                self._is_silent = False  # A refusal is an answer, which each request can get for itself.

    async def _take_pulse(self) -> None:
        connection = await self._connect()
        self._is_silent = False
        try:
            while True:
                await connection.execute("SELECT 1", timeout=LONGEST_SILENCE)
                await asyncio.sleep(PULSE_SECONDS)
        finally:
            connection.terminate()

    async def _connect(self) -> asyncpg.Connection:
        return await asyncpg.connect(self._url, server_settings=_LIMITS, timeout=LONGEST_SILENCE)

"""PostgreSQL: each transaction function runs on a pooled connection, through SQLAlchemy's `run_sync`."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import asyncpg
from sqlalchemy import Connection, func, make_url, select
from sqlalchemy import exc as errors
from sqlalchemy.ext.asyncio import create_async_engine

from corral.domain.errors import Misconfigured, Unavailable, Unconfirmed
from corral.store import log
from corral.store.base import Store, T
from corral.store.connections import Connections
from corral.store.hub import Missed
from corral.store.migrations import LOCK, migrate
from corral.store.tx import Tx

POOL_SIZE = 16
ATTEMPTS = 3

_LOST_RACE = ("40001", "40P01")  # Serialisation failure, deadlock.
_OUTAGES = ("08", "25", "28", "3D", "53", "57", "58")  # Connection, read-only, login, resources, shutdown, I/O.


class _Disconnected(Unavailable):
    """A pooled connection may date from before a restart that is long over, so a new one is worth a try."""


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._connections = Connections(url)
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connections.open,
            pool_size=POOL_SIZE,
            max_overflow=0,
            hide_parameters=True,
        )
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._writes: set[asyncio.Task[Any]] = set()

    @classmethod
    async def open(cls, url: str) -> Self:
        store = cls(url)
        try:
            with _translating():
                async with store._engine.begin() as connection:
                    await connection.execute(select(func.pg_advisory_xact_lock(LOCK)))
                    await connection.run_sync(migrate)
        except Unavailable as error:
            await store.close()
            raise Misconfigured(f"database = {make_url(url)}: {error.message}") from error
        return store

    async def write(self, workspace_id: str, fn: Callable[[Tx], T]) -> T:
        task = asyncio.create_task(self._write(workspace_id, fn))
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # Its caller may have left.
        return await asyncio.shield(task)

    async def read(self, workspace_id: str, fn: Callable[[Tx], T]) -> T:
        async def attempt() -> T:
            with _translating():
                async with self._snapshots.connect() as connection:
                    return await connection.run_sync(lambda sync: fn(Tx(sync, workspace_id)))

        try:
            return await attempt()
        except _Disconnected:
            return await attempt()

    async def close(self) -> None:
        await asyncio.gather(*self._writes, return_exceptions=True)
        await self._engine.dispose()
        await self._connections.close()

    async def _write(self, workspace_id: str, fn: Callable[[Tx], T], attempt: int = 1) -> T:
        def run(connection: Connection) -> tuple[Tx, T]:
            tx = Tx(connection, workspace_id)
            return tx, self._observed(tx, fn)

        may_have_committed = False
        try:
            with _translating():
                async with self._engine.begin() as connection:
                    tx, result = await connection.run_sync(run)
                    may_have_committed = True
        except Unavailable as error:
            if may_have_committed:
                self._announce_doubt(tx)
                raise Unconfirmed from error
            if not isinstance(error, _Disconnected) or attempt == ATTEMPTS:
                raise
            return await self._write(workspace_id, fn, attempt + 1)
        except errors.DBAPIError as error:
            if _state(error) not in _LOST_RACE or attempt == ATTEMPTS:
                raise
            return await self._write(workspace_id, fn, attempt + 1)
        self._announce(tx)
        return result

    def _announce_doubt(self, tx: Tx) -> None:
        """Sends a log's listeners to the tables. A stream would otherwise wait for good for a turn's last events."""
        for topic, _ in tx.signals:
            if topic.startswith(log.topic("")):
                self.hub.publish(topic, Missed())


def _state(error: Exception) -> str:
    return getattr(getattr(error, "orig", error), "sqlstate", None) or ""


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except (OSError, errors.TimeoutError) as error:
        raise Unavailable(f"The database cannot be reached: {error}") from error
    except (errors.DBAPIError, asyncpg.PostgresError) as error:
        if (lost := getattr(error, "connection_invalidated", False)) or _state(error).startswith(_OUTAGES):
            kind = _Disconnected if lost else Unavailable
            raise kind(f"The database cannot be used right now: {getattr(error, 'orig', error)}") from error
        raise

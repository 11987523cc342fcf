"""SQLite: one writer, which commits all the transactions that are waiting with a single sync."""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from corral.domain.errors import Misconfigured, Unavailable
from corral.store.base import Store, T
from corral.store.migrations import migrate
from corral.store.tx import Quick, Tx

BUSY_SECONDS = 10
LARGEST_GROUP = 128
READERS = 4
SLOW_SYNC_SECONDS = 0.01
SLOW_SYNC_SHARE = 0.1
"""The most of the event loop's time that slow syncs may take."""

_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}


class _Session:
    """A connection whose transactions we begin and end ourselves, straight on the driver."""

    def __init__(self, connection: Connection) -> None:
        driver = connection.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        self.connection, self.driver = connection, driver
        driver.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=16777216")
        driver.execute("PRAGMA secure_delete=ON")  # Or an erased secret would stay in the file's free space.


@dataclass(slots=True)
class _Write:
    fn: Callable[[Tx], Any]
    tx: Tx
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None

    @property
    def is_quick(self) -> bool:
        return isinstance(self.fn, Quick)


class SqliteStore(Store):
    def __init__(self, path: Path, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        self._engine = create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._writer = _Session(self._engine.connect())
        with self._writer.driver:
            self._writer.driver.execute("BEGIN IMMEDIATE")
            migrate(self._writer.connection)
        self._writer.driver.execute("PRAGMA busy_timeout=0")
        self._waiting: deque[_Write] = deque()
        self._committing: asyncio.Task[None] | None = None
        self._closed = False
        self._disk_is_slow_until = 0.0
        self._idle_readers: list[_Session] = []
        self._reading = ThreadPoolExecutor(READERS, "store-reader")
        self._writing = ThreadPoolExecutor(1, "store-writer")

    @classmethod
    async def open(cls, path: Path) -> Self:
        try:
            return await asyncio.to_thread(cls, path, asyncio.get_running_loop())
        except (sqlite3.Error, DBAPIError) as error:
            raise Misconfigured(f"Cannot open the database {path}: {getattr(error, 'orig', error)}") from error

    async def write(self, workspace_id: str, fn: Callable[[Tx], T]) -> T:
        if self._closed:
            raise Unavailable("The server is shutting down.")
        done: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append(_Write(fn, Tx(self._writer.connection, workspace_id), done))
        if not self._committing:
            self._committing = asyncio.create_task(self._write_groups(), context=Context())
        return await done

    async def read(self, workspace_id: str, fn: Callable[[Tx], T]) -> T:
        read = partial(self._read, workspace_id, fn)
        if isinstance(fn, Quick) and not self._closed:
            await asyncio.sleep(0)  # So that a caller's loop of reads leaves room for other tasks.
            return read()
        return await self._loop.run_in_executor(self._reading, read)

    async def close(self) -> None:
        self._closed = True
        if self._committing:
            await asyncio.wait([self._committing])
        self._writing.shutdown()
        await asyncio.to_thread(self._reading.shutdown)
        for session in (*self._idle_readers, self._writer):
            session.connection.close()

    def _read(self, workspace_id: str, fn: Callable[[Tx], T]) -> T:
        try:
            reader = self._take_reader()
            try:
                reader.driver.execute("BEGIN")
                return fn(Tx(reader.connection, workspace_id))
            finally:
                reader.driver.rollback()
                self._idle_readers.append(reader)
        except (sqlite3.Error, DBAPIError) as error:
            raise _translated(error) from None

    def _take_reader(self) -> _Session:
        with suppress(IndexError):
            return self._idle_readers.pop()
        return _Session(self._engine.connect())

    async def _write_groups(self) -> None:
        try:
            while self._waiting:
                group = self._next_group()
                try:
                    await self._commit(group)
                except Exception as error:
                    for write in group:
                        write.error = _translated(error)
                self._deliver(group)
        finally:
            self._committing = None

    def _next_group(self) -> list[_Write]:
        """The oldest writes, for as long as they are all quick or all not."""
        group = [self._waiting.popleft()]
        while self._waiting and self._waiting[0].is_quick == group[0].is_quick and len(group) < LARGEST_GROUP:
            group.append(self._waiting.popleft())
        return group

    async def _commit(self, group: list[_Write]) -> None:
        """Whatever may have to wait, for a slow disk or for another process, does so on the writer's thread."""
        try:
            if group[0].is_quick and self._begin_at_once():
                self._apply(group)
                await self._sync()
            else:
                await self._loop.run_in_executor(self._writing, self._commit_patiently, group)
        except Exception:
            self._writer.driver.rollback()
            raise

    async def _sync(self) -> None:
        """A fast disk is done long before a busy loop would hear back from a thread, and all writes wait meanwhile."""
        if (began := time.monotonic()) < self._disk_is_slow_until:
            await self._loop.run_in_executor(self._writing, self._writer.driver.commit)
            return
        self._writer.driver.commit()
        if (seconds := time.monotonic() - began) > SLOW_SYNC_SECONDS:
            self._disk_is_slow_until = began + seconds / SLOW_SYNC_SHARE

    def _begin_at_once(self) -> bool:
        with suppress(sqlite3.OperationalError):
            self._writer.driver.execute("BEGIN IMMEDIATE")
        return self._writer.driver.in_transaction

    def _commit_patiently(self, group: list[_Write]) -> None:
        driver = self._writer.driver
        driver.execute(f"PRAGMA busy_timeout={round(BUSY_SECONDS * 1000)}")
        try:
            driver.execute("BEGIN IMMEDIATE")
        finally:
            driver.execute("PRAGMA busy_timeout=0")
        self._apply(group)
        driver.commit()

    def _apply(self, group: list[_Write]) -> None:
        driver = self._writer.driver
        for write in group:
            driver.execute("SAVEPOINT one")
            try:
                write.result = self._observed(write.tx, write.fn)
            except Exception as error:
                if not driver.in_transaction:  # A full disk can undo the whole group.
                    raise
                write.error = _translated(error)
                driver.execute("ROLLBACK TO one")
            driver.execute("RELEASE one")

    def _deliver(self, group: list[_Write]) -> None:
        for write in group:
            if write.error is None:
                self._loop.call_soon(self._announce, write.tx)  # Ahead of its caller, and where a fault stops no write.
            if write.done.cancelled():
                continue
            if write.error is None:
                write.done.set_result(write.result)
            else:
                write.done.set_exception(write.error)


def _translated(error: Exception) -> Exception:
    cause = error.orig if isinstance(error, DBAPIError) else error
    if getattr(cause, "sqlite_errorcode", 0) & 0xFF in _OUTAGES:
        return Unavailable(f"The database cannot be used right now: {cause}. Nothing was changed.")
    return error

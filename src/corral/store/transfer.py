"""Whole databases, copied by way of a SQLite file: that is a backup's database, a snapshot, and what moves up."""

import asyncio
import hashlib
import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, MetaData, NullPool, Row, Table, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError

from corral.blobs import durable
from corral.domain.errors import Conflict, Misconfigured
from corral.store import migrations, tables

FILE = "corral.db"
NEEDS_EXTRA = "PostgreSQL needs the `cluster` extra of the corral-agents package."

T = TypeVar("T")

_LOCAL = (tables.placements, tables.homes, tables.nodes)
"""These name live processes. A copy that had them would stop the original's sandboxes."""
_SEARCH = (tables.search_indexes, tables.passages, tables.passage_vectors)
"""Each kind of database has its own form of these, and a search rebuilds them from the log."""
_BATCH = 200


async def connected(database: Path | str, fn: Callable[[Connection], T], *, writes: bool = False) -> T:
    """Runs `fn` in one transaction on a SQLite file or a PostgreSQL URL. Unlike a store, this migrates nothing."""
    if isinstance(database, str):
        return await _on_postgres(database, fn, "READ COMMITTED" if writes else "REPEATABLE READ")

    def run() -> T:
        with _sqlite(database) as connection:
            return fn(connection)

    return await asyncio.to_thread(run)


async def dump(database: Path | str, file: Path) -> None:
    """The database at one moment, in its own format. Servers can go on writing to it."""

    def write(source: Connection) -> None:
        if (revision := migrations.revision(source)) is None:
            raise Misconfigured(f"{shown(database)} holds no data of Corral's.")
        (draft := file.with_suffix(".draft")).unlink(missing_ok=True)
        draft.touch(mode=0o600)
        try:
            if isinstance(database, Path):
                source.rollback()
                source.connection.cursor().execute("VACUUM INTO ?", (str(draft),))
            else:
                with _sqlite(draft) as target:
                    migrations.create(target, revision)
                    _copy(source, target)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(file)
            durable.sync(file.parent)
        finally:
            draft.unlink(missing_ok=True)

    await connected(database, write)


def adopt(copy: Connection) -> None:
    """Makes a dump fit for this release, and for a server other than the one that it came from."""
    migrations.migrate(copy)
    for each in _LOCAL:
        copy.execute(each.delete())


async def is_loaded(file: Path, url: str) -> bool:
    """False if the database is empty, and true if it has the dump's rows. Raises `Conflict` if it has others."""
    return await connected(url, lambda target: _is_loaded(file, target, url))


async def load(file: Path, url: str) -> None:
    """Copies an adopted dump into an empty PostgreSQL database: all of it, or nothing. It can be repeated."""

    def write(target: Connection) -> None:
        target.execute(select(func.pg_advisory_xact_lock(migrations.LOCK)))
        if not _is_loaded(file, target, url):
            migrations.migrate(target)
            with _sqlite(file) as source:
                _copy(source, target)

    await connected(url, write, writes=True)


def is_empty(connection: Connection) -> bool:
    if migrations.revision(connection) is None:
        return True
    return connection.execute(select(tables.workspaces.c.id).limit(1)).first() is None


def shown(database: Path | str) -> str:
    """Without its password."""
    if isinstance(database, Path):
        return str(database)
    return "database = " + re.sub(r"(//[^:@/]*):.*@", r"\1:***@", database).partition("?")[0]


def _is_loaded(file: Path, target: Connection, url: str) -> bool:
    if is_empty(target):
        return False
    with _sqlite(file) as source:
        if _fingerprint(source) != _fingerprint(target):
            raise Conflict(f"{shown(url)} holds other data. Nothing was changed there: use an empty database.")
    return True


def _copy(source: Connection, target: Connection) -> None:
    for table, rows in _batches(source):
        target.execute(table.insert(), [row._asdict() for row in rows])


def _fingerprint(connection: Connection) -> int:
    """A sum, since the databases order rows differently."""
    return sum(
        int.from_bytes(hashlib.sha256(repr((table.name, sorted(row._asdict().items()))).encode()).digest())
        for table, rows in _batches(connection)
        for row in rows
    )


def _batches(connection: Connection) -> Iterator[tuple[Table, Sequence[Row[Any]]]]:
    """The rows that mean the same anywhere. Their format may be older than that of `tables`."""
    left_out = ("alembic_version", "passage_terms", *(each.name for each in (*_LOCAL, *_SEARCH)))
    found = tables.schema
    if migrations.revision(connection) != migrations.HEAD:
        (found := MetaData()).reflect(connection)
    for table in found.tables.values():
        if not table.name.startswith(left_out):
            with connection.execute(select(table).execution_options(yield_per=_BATCH)) as result:
                for rows in result.partitions():
                    yield table, rows


@contextmanager
def _sqlite(file: Path) -> Iterator[Connection]:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True, timeout=10, isolation_level=None)

    try:
        with create_engine("sqlite://", creator=connect, poolclass=NullPool, hide_parameters=True).connect() as opened:
            opened.execute(text("BEGIN"))
            yield opened
            opened.commit()
    except (sqlite3.Error, DBAPIError) as error:
        if not isinstance(cause := getattr(error, "orig", error), sqlite3.Error):
            raise
        raise Misconfigured(f"Cannot use the database {file}: {cause}.") from error


async def _on_postgres(url: str, fn: Callable[[Connection], T], isolation: str) -> T:
    try:
        import asyncpg
        from sqlalchemy.ext.asyncio import create_async_engine
    except ImportError as error:
        raise Misconfigured(NEEDS_EXTRA) from error
    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=lambda: asyncpg.connect(url, timeout=10),
        poolclass=NullPool,
        isolation_level=isolation,
        hide_parameters=True,
    )
    try:
        async with engine.begin() as connection:
            return await connection.run_sync(fn)
    except (OSError, ValueError, DBAPIError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise Misconfigured(f"{shown(url)}: {getattr(error, 'orig', error) or 'it does not answer'}") from error

"""Fills a database with copies of the sessions that a real server has written to it."""

import secrets
import sqlite3
from contextlib import closing

from corral.domain import clock
from corral.domain.ids import new_id
from corral.store.tables import schema

SECONDS_APART = 20

_OWNERS = ("session_id", "owner_id")
_TIMES = ("created_at", "updated_at", "archived_at", "at")


def multiply(database, total):
    """Each copy has its own ids and times. Returns the ids of the sessions that are not archived."""
    with closing(sqlite3.connect(database)) as db, db:
        db.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-500000")
        originals = db.execute("SELECT id, primary_thread_id FROM sessions").fetchall()
        db.execute("CREATE TEMP TABLE copies (old_session, old_thread, new_session, new_thread, age)")
        db.executemany(
            "INSERT INTO copies VALUES (?, ?, ?, ?, ?)",
            (
                (*secrets.choice(originals), new_id("sesn"), new_id("sthr"), number * SECONDS_APART * clock.SECOND)
                for number in range(total - len(originals), 0, -1)
            ),
        )
        for table in schema.tables.values():
            if owner := "id" if table.name == "sessions" else next((name for name in _OWNERS if name in table.c), None):
                _copy(db, table, owner)
        return [session_id for (session_id,) in db.execute("SELECT id FROM sessions WHERE archived_at IS NULL")]


def _copy(db, table, owner):
    def value(column):
        if column.type.python_type is str:
            return f'replace(replace("{column.name}", old_session, new_session), old_thread, new_thread)'
        return f'"{column.name}" - age' if column.name in _TIMES else f'"{column.name}"'

    db.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table.name}")
    db.execute(f"CREATE INDEX temp.by_owner ON originals ({owner})")
    # CROSS JOIN keeps the loops in this order, so that the rows lie on disk oldest first.
    db.execute(
        f"INSERT INTO {table.name} SELECT {', '.join(map(value, table.c))}"
        f" FROM copies CROSS JOIN originals ON {owner} = old_session"
    )
    db.execute("DROP TABLE originals")

"""A transaction, and the one place where statements are confined to a workspace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Insert, Table, and_, bindparam
from sqlalchemy.dialects import postgresql, sqlite

from corral.domain.errors import CorralError
from corral.store.prepared import Prepared

T = TypeVar("T")

Signal = tuple[str, object]
"""A topic and a message."""

ANY_WORKSPACE = ""
"""Matches no row, so a transaction opened with it sees only what it asks for without `owned`."""


def owned(table: Table, *columns: str) -> ColumnElement[bool]:
    """Rows of the transaction's workspace in which each column equals the parameter `the_<column>`."""
    return and_(*(table.c[name] == bindparam(f"the_{name}") for name in ("workspace_id", *columns)))


@dataclass(slots=True)
class Tx:
    """Given to a synchronous function that does no other I/O, and that may be run more than once."""

    connection: Connection
    workspace_id: str
    signals: list[Signal] = field(default_factory=list)
    key_id: str | None = None
    """The API key for which it acts. The records and sessions that it makes are that key's."""

    def run(self, statement: Executable, **parameters: Any) -> CursorResult[Any]:
        return self.connection.execute(statement, {"the_workspace_id": self.workspace_id, **parameters})

    def rows(self, statement: Prepared, **parameters: Any) -> Sequence[Any]:
        return statement.run(self.connection, {"the_workspace_id": self.workspace_id, **parameters})

    def first(self, statement: Prepared, **parameters: Any) -> Any | None:
        return next(iter(self.rows(statement, **parameters)), None)

    def apply(self, statement: Prepared, **parameters: Any) -> None:
        self.rows(statement, **parameters)

    def insert(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        _insert(table).run(self.connection, *({"workspace_id": self.workspace_id, **row} for row in rows))

    def insert_new(self, table: Table, **row: Any) -> bool:
        """False if the key is taken. It waits for a transaction that is taking the same key."""
        statement = _insert_new(table, self.connection.dialect.name)
        return self.connection.execute(statement, {"workspace_id": self.workspace_id, **row}).rowcount == 1

    def upsert(self, table: Table, **row: Any) -> None:
        statement = _upsert(table, self.connection.dialect.name, tuple(row))
        statement.run(self.connection, {"workspace_id": self.workspace_id, **row})

    def signal(self, topic: str, message: object = None) -> None:
        """Tells the topic's listeners, once this transaction has committed."""
        self.signals.append((topic, message))

    @contextmanager
    def attempt(self, *, keep: bool = True) -> Iterator[None]:
        """Undoes the block if it raises a `CorralError`, so that the transaction can go on. Without `keep`, always."""
        signals = len(self.signals)
        self.connection.exec_driver_sql("SAVEPOINT attempt")
        try:
            yield
        except CorralError:
            self._end_attempt(signals, undo=True)
            raise
        self._end_attempt(signals, undo=not keep)

    def _end_attempt(self, signals: int, *, undo: bool) -> None:
        if undo:
            self.connection.exec_driver_sql("ROLLBACK TO SAVEPOINT attempt")
            del self.signals[signals:]
        self.connection.exec_driver_sql("RELEASE SAVEPOINT attempt")


@dataclass(frozen=True, slots=True)
class Quick(Generic[T]):
    """Marks a frequent transaction that touches a few rows, by their keys. SQLite runs it on the event loop.

    Another thread gives up the interpreter's lock many times in each statement, and a busy loop is slow to hand it
    back. Under load, that makes a transaction take tens of times as long.
    """

    fn: Callable[[Tx], T]

    def __call__(self, tx: Tx) -> T:
        return self.fn(tx)


Observer = Callable[[Tx, Sequence[Signal]], None]
"""Sees a transaction's signals before it commits, and may add to it. Every write waits for it, so it must be quick."""


_INSERTS: dict[str, Callable[[Table], sqlite.Insert | postgresql.Insert]] = {
    "sqlite": sqlite.insert,
    "postgresql": postgresql.insert,
}


@cache
def _insert(table: Table) -> Prepared:
    return Prepared(table.insert())


@cache
def _insert_new(table: Table, dialect: str) -> Insert:
    return _INSERTS[dialect](table).on_conflict_do_nothing().execution_options(preserve_rowcount=True)


@cache
def _upsert(table: Table, dialect: str, replaced: tuple[str, ...]) -> Prepared:
    statement = _INSERTS[dialect](table)
    changes = {name: statement.excluded[name] for name in replaced if not table.c[name].primary_key}
    return Prepared(statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes))

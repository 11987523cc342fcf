"""The statements of every step. On SQLite they skip SQLAlchemy's executor, which costs more than they do."""

import sqlite3
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Delete, Insert, Select, Update
from sqlalchemy.dialects import sqlite

_SQLITE = sqlite.dialect(paramstyle="named")


class Prepared:
    """Its parameters cannot be lists, and it may give a boolean as 0 or 1."""

    def __init__(self, statement: Select[*tuple[Any, ...]] | Insert | Update | Delete) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, dict[str, Any]]] = {}
        names = statement.selected_columns.keys() if isinstance(statement, Select) else []
        self._row: Any = namedtuple("Row", names)  # type: ignore[misc]

    def run(self, connection: Connection, *parameters: Mapping[str, Any]) -> Sequence[Any]:
        """Runs once for each set of parameters, which all have the same names, and returns the rows."""
        driver = connection.connection.driver_connection
        if not isinstance(driver, sqlite3.Connection):
            result = connection.execute(self._statement, parameters)
            return result.all() if result.returns_rows else []
        names = tuple(parameters[0])
        sql, constants = self._compiled.get(names) or self._compile(names)
        return [self._row._make(row) for each in parameters for row in driver.execute(sql, {**constants, **each})]

    def _compile(self, names: tuple[str, ...]) -> tuple[str, dict[str, Any]]:
        compiled = self._statement.compile(dialect=_SQLITE, column_keys=list(names))
        constants = {name: value for name, value in (compiled.params or {}).items() if value is not None}
        self._compiled[names] = str(compiled), constants
        return self._compiled[names]

"""The statements of every step. On SQLite they skip SQLAlchemy's executor, which costs more than they do."""

import sqlite3
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Boolean, Connection, Delete, Insert, Select, Update
from sqlalchemy.dialects import sqlite

_SQLITE = sqlite.dialect(paramstyle="named")


class Prepared:
    """None of its parameters can be a list."""

    def __init__(self, statement: Select[*tuple[Any, ...]] | Insert | Update | Delete) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, dict[str, Any]]] = {}
        columns = dict(statement.selected_columns.items()) if isinstance(statement, Select) else {}
        self._shape: Any = namedtuple("Row", columns)  # type: ignore[misc]
        self._booleans = [name for name, column in columns.items() if isinstance(column.type, Boolean)]

    def run(self, connection: Connection, *parameters: Mapping[str, Any]) -> Sequence[Any]:
        """Runs once for each set of parameters, which all have the same names, and returns the rows."""
        driver = connection.connection.driver_connection
        if not isinstance(driver, sqlite3.Connection):
            result = connection.execute(self._statement, parameters)
            return result.all() if result.returns_rows else []
        names = tuple(parameters[0])
        sql, constants = self._compiled.get(names) or self._compile(names)
        return [self._row(row) for each in parameters for row in driver.execute(sql, {**constants, **each})]

    def _row(self, values: Sequence[Any]) -> Any:
        row = self._shape._make(values)
        return row._replace(**{name: bool(getattr(row, name)) for name in self._booleans}) if self._booleans else row

    def _compile(self, names: tuple[str, ...]) -> tuple[str, dict[str, Any]]:
        compiled = self._statement.compile(dialect=_SQLITE, column_keys=list(names))
        constants = {name: value for name, value in (compiled.params or {}).items() if value is not None}
        self._compiled[names] = str(compiled), constants
        return self._compiled[names]

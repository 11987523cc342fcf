"""Brings a database's schema up to date, inside the caller's transaction."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from corral.domain.errors import Misconfigured
from corral.store.tables import FULL_TEXT_INDEX, schema

HEAD = "0001"
"""The newest revision. Naming it here keeps Alembic, which is large and slow to import, out of all but an upgrade."""


def migrate(connection: Connection) -> None:
    versioned = inspect(connection).has_table("alembic_version")
    current = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
    if current is None:
        _create(connection)
    elif current > HEAD:
        raise Misconfigured(f"This data is from a newer Corral (format {current}; this one reads {HEAD}). Upgrade it.")
    elif current < HEAD:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, HEAD)


def _create(connection: Connection) -> None:
    """A test holds the result equal to that of running every migration."""
    schema.create_all(connection, checkfirst=False)
    for statement in FULL_TEXT_INDEX[connection.dialect.name]:
        connection.execute(text(statement))
    connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
    connection.execute(text("INSERT INTO alembic_version VALUES (:head)"), {"head": HEAD})

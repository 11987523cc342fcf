"""Brings a database's schema up to date, inside the caller's transaction."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from corral.domain.errors import Misconfigured
from corral.store.tables import FULL_TEXT_INDEX, schema

HEAD = "0001"
"""The newest revision. Naming it here keeps Alembic, which is large and slow to import, out of all but an upgrade."""

LOCK = 0x636F7272616C
"""PostgreSQL's advisory lock for whoever makes or changes the schema."""


def revision(connection: Connection) -> str | None:
    """None for an empty database. Data from a newer release is refused."""
    versioned = inspect(connection).has_table("alembic_version")
    current: str | None = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
    if current and current > HEAD:
        raise Misconfigured(
            f"This data is from a newer Corral (format {current}; this one reads {HEAD}). "
            "Nothing was changed. Upgrade Corral, or go back to a backup from before the upgrade."
        )
    return current


def migrate(connection: Connection) -> None:
    if (current := revision(connection)) is None:
        _create(connection)
    elif current < HEAD:
        upgrade(connection)


def create(connection: Connection, wanted: str) -> None:
    """The empty tables of a revision."""
    if wanted == HEAD:
        _create(connection)
    else:
        upgrade(connection, wanted)


def upgrade(connection: Connection, wanted: str | None = None) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, wanted or HEAD)


def _create(connection: Connection) -> None:
    """A test holds the result equal to that of running every migration."""
    schema.create_all(connection, checkfirst=False)
    for statement in FULL_TEXT_INDEX[connection.dialect.name]:
        connection.execute(text(statement))
    connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
    connection.execute(text("INSERT INTO alembic_version VALUES (:head)"), {"head": HEAD})

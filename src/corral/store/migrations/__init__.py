"""Brings a database's schema up to date, inside the caller's transaction."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from corral.domain.errors import Misconfigured

HEAD = "0001"
"""The newest revision. Naming it here keeps Alembic, which is slow to import, out of an ordinary start."""


def migrate(connection: Connection) -> None:
    versioned = inspect(connection).has_table("alembic_version")
    current = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
    if current == HEAD:
        return
    if current is not None and current > HEAD:
        raise Misconfigured(f"This data is from a newer Corral (format {current}; this one reads {HEAD}). Upgrade it.")

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, HEAD)

"""Everything durable but blobs. The modules beside this one hold functions that run inside a transaction."""

from pathlib import Path

from corral.domain.errors import Misconfigured
from corral.store.base import Store
from corral.store.sqlite import SqliteStore
from corral.store.tx import ANY_WORKSPACE, Tx

__all__ = ["ANY_WORKSPACE", "Store", "Tx", "open_store"]


async def open_store(data: Path, database_url: str | None = None) -> Store:
    """Opens the database, and brings its schema up to date."""
    if database_url is None:
        return await SqliteStore.open(data / "corral.db")
    try:
        from corral.store.postgres import PostgresStore
    except ImportError as error:
        raise Misconfigured("PostgreSQL needs the `cluster` extra of the corral-agents package.") from error
    return await PostgresStore.open(database_url)

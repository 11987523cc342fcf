"""Everything durable but blobs. The modules beside this one hold functions that run inside a transaction."""

import os
from pathlib import Path

from corral.domain.errors import Misconfigured
from corral.store import migrations, transfer
from corral.store.base import Store
from corral.store.sqlite import SqliteStore
from corral.store.tx import ANY_WORKSPACE, Quick, Tx

__all__ = ["ANY_WORKSPACE", "Quick", "Store", "Tx", "open_store"]

SNAPSHOTS = "snapshots"
_NO_SNAPSHOT = "CORRAL_NO_SNAPSHOT"


async def open_store(data: Path, database_url: str | None = None) -> Store:
    """Opens the database, and brings its schema up to date."""
    file = data / transfer.FILE
    if (database_url or file.exists()) and not os.environ.get(_NO_SNAPSHOT):
        await _snapshot_if_outdated(database_url or file, data / SNAPSHOTS)
    if database_url is None:
        return await SqliteStore.open(file)
    try:
        from corral.store.postgres import PostgresStore
    except ImportError as error:
        raise Misconfigured(transfer.NEEDS_EXTRA) from error
    return await PostgresStore.open(database_url)


async def _snapshot_if_outdated(database: Path | str, folder: Path) -> None:
    if (revision := await transfer.connected(database, migrations.revision)) not in (None, migrations.HEAD):
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            await transfer.dump(database, folder / f"format-{revision}.db")
        except (OSError, Misconfigured) as error:
            raise Misconfigured(
                f"The database needs an upgrade, but no snapshot of it could be saved in {folder}, so it was left "
                f"as it is. Make room there, or set {_NO_SNAPSHOT}=1 to do without. The cause: {error}"
            ) from error

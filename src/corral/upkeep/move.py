"""Moving up: copies a data folder into PostgreSQL and S3, and leaves it as it was."""

from dataclasses import dataclass
from pathlib import Path

from corral.blobs import Blobs
from corral.store import census, folder, transfer
from corral.upkeep.copying import Copied, copy_blobs
from corral.upkeep.site import MOVED, Site


@dataclass(frozen=True, slots=True)
class Moved:
    sessions: int
    copied: Copied
    was_there: bool
    """The database had been copied before."""


async def move(source: Site, target: Site) -> Moved:
    """Blobs go first, and then all rows in one transaction. After a failure, it goes on where it stopped."""
    with folder.locked(source.data, ways_on="Stop it first, with `corral down` or a signal."):
        dump = source.data / "moving.db"
        try:
            await transfer.dump(source.database, dump)
            await transfer.connected(dump, transfer.adopt)
            moved = await _copy(dump, source, target)
        finally:
            dump.unlink(missing_ok=True)
        if target.database_url and not source.database_url:
            (source.data / MOVED).write_text(f"{transfer.shown(target.database_url)}\n")
        return moved


async def _copy(dump: Path, source: Site, target: Site) -> Moved:
    url = target.database_url if target.database != source.database else None
    was_there = not url or await transfer.is_loaded(dump, url)
    wanted = await transfer.connected(dump, census.blobs_in_use)
    copied = await copy_blobs(wanted, Blobs(source.blobs), await Blobs.open(target.blobs))
    if url and not was_there:
        await transfer.load(dump, url)
    return Moved(await transfer.connected(dump, census.session_count), copied, was_there)

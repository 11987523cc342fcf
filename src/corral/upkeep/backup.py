"""A backup of a server that may be at work: the database at one moment, and then the blobs that it names."""

import io
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from corral import __version__
from corral.blobs import Blobs, durable
from corral.domain.errors import Conflict, Misconfigured
from corral.store import census, migrations, transfer
from corral.upkeep.archive import Manifest, Writer
from corral.upkeep.copying import copy_blobs, named
from corral.upkeep.site import Site
from corral.vault import sealing


async def back_up(site: Site, file: Path, environ: Mapping[str, str], *, with_key: bool = False) -> Manifest:
    """The file appears whole, or not at all."""
    site.require_data()
    if file.exists():
        raise Conflict(f"{file} exists, and a backup replaces nothing. Choose another name.")
    keys = site.keys(environ) if with_key else []
    if with_key and not keys:
        raise Misconfigured(f"{site.data} has no {sealing.FILE}, and {sealing.VARIABLE} is not set.")
    with tempfile.TemporaryDirectory(prefix=".corral-backup-", dir=file.parent) as name:
        (draft := Path(name, "backup")).touch(mode=0o600)
        with draft.open("wb") as written, (archive := Writer(written, Path(name))).zip:
            manifest = await _fill(archive, site, Path(name, transfer.FILE), keys)
            archive.finish(manifest)
        durable.move(draft, file)
    return manifest


async def _fill(archive: Writer, site: Site, dump: Path, keys: list[bytes]) -> Manifest:
    blobs, lost = Blobs(site.blobs), set[str]()
    while True:
        taken_at = datetime.now(UTC)
        await transfer.dump(site.database, dump)
        wanted = await transfer.connected(dump, census.blobs_in_use)
        # A blob may have been collected since the dump. If so, the next dump no longer names it.
        missing = set((await copy_blobs(wanted, blobs, archive)).lost)
        if missing <= lost:
            break
        lost |= missing
    with dump.open("rb") as content:
        archive.add(transfer.FILE, content)
    if keys:
        archive.add(sealing.FILE, io.BytesIO(sealing.written(keys)))
    return Manifest(
        format=await transfer.connected(dump, migrations.revision) or "",
        version=__version__,
        taken_at=taken_at,
        sessions=await transfer.connected(dump, census.session_count),
        blobs=len(named(wanted) - missing),
        lost=sorted(missing),
        checksums=archive.checksums,
    )

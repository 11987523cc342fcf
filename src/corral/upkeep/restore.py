"""Makes a new installation from a backup."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from corral.blobs import Blobs, durable
from corral.domain.errors import Conflict, Invalid
from corral.store import census, folder, transfer
from corral.upkeep.archive import Manifest, Reader, damaged
from corral.upkeep.copying import copy_blobs
from corral.upkeep.site import Site, locked_secrets
from corral.vault import sealing

_STAGE = "restoring"
_HARMLESS = ("lost+found", "server.lock", "corral.toml", sealing.FILE)


@dataclass(frozen=True, slots=True)
class Restored:
    manifest: Manifest
    locked_secrets: int
    """Those that wait for their sealing key."""


def check(file: Path) -> Manifest:
    with file.open("rb") as opened:
        return Reader(opened, file).manifest


async def restore(
    file: Path, site: Site, environ: Mapping[str, str], *, key_file: Path | None = None, reuse_blobs: bool = False
) -> Restored:
    """The database comes last and at one stroke, so no server can start on half of a backup."""
    _require_empty(site.data)
    if site.database_url and not await transfer.connected(site.database_url, transfer.is_empty):
        raise Conflict(f"{transfer.shown(site.database_url)} is not empty, and a restore replaces nothing.")
    with file.open("rb") as opened:
        archive = Reader(opened, file)
        brought = [*(sealing.keys_from(key_file) if key_file else ()), *archive.keys()]
        with _staging(site.data) as stage:
            archive.save_database(database := stage / transfer.FILE)
            await transfer.connected(database, transfer.adopt)
            wanted = await transfer.connected(database, census.blobs_in_use)
            _require_whole(archive, wanted, file)
            keys = list(dict.fromkeys([*site.keys({}), *brought]))
            locked = await _count_locked(database, keys, environ, key_file)
            blobs = await Blobs.open(site.blobs_setting or stage / "blobs")
            if not reuse_blobs:
                await _require_unshared(blobs, wanted, site)
            await copy_blobs(wanted, archive, blobs)
            if brought:
                (stage / sealing.FILE).touch(mode=0o600)
                (stage / sealing.FILE).write_bytes(sealing.written(keys))
            for name in ("blobs", sealing.FILE):
                _install(stage / name)
            if site.database_url:
                await transfer.load(database, site.database_url)
            else:
                _install(database)
    return Restored(archive.manifest, locked)


def _require_empty(data: Path) -> None:
    present = {path.name for path in data.iterdir()} if data.exists() else set()
    left_by_an_attempt = (_STAGE, "blobs") if _STAGE in present else ()
    if others := sorted(present - {*_HARMLESS, *left_by_an_attempt}):
        raise Conflict(
            f"{data} is not empty (it has {others[-1]}), and a restore replaces nothing. "
            "Move it aside, or name another folder with --data."
        )


def _require_whole(archive: Reader, wanted: census.Wanted, file: Path) -> None:
    for workspace_id, digests in wanted.items():
        for digest in digests:
            if not archive.has(workspace_id, digest) and f"{workspace_id}/{digest}" not in archive.manifest.lost:
                raise damaged(file, f"blob {digest} is missing")


async def _count_locked(database: Path, keys: list[bytes], environ: Mapping[str, str], key_file: Path | None) -> int:
    """The secrets that the new server could not open. Whoever names a key means that there should be none."""
    variable = environ.get(sealing.VARIABLE)
    in_force = sealing.keys_in(variable, sealing.VARIABLE) if variable else keys
    locked = await transfer.connected(database, partial(locked_secrets, in_force))
    if locked and key_file:
        source = sealing.VARIABLE if variable else key_file
        raise Invalid(f"The backup's secrets were not sealed with {source}. Nothing was changed.")
    return locked


async def _require_unshared(blobs: Blobs, wanted: census.Wanted, site: Site) -> None:
    for workspace_id in wanted:
        if await blobs.digests(workspace_id):
            raise Conflict(
                f"blobs = {site.blobs} has blobs of the server that was backed up, and two servers would delete each "
                "other's. Choose another place. If that server is gone for good, pass --reuse-blobs."
            )


@contextmanager
def _staging(data: Path) -> Iterator[Path]:
    """After a failure, the data folder is as it was."""
    before = {path.name for path in data.iterdir()} - {_STAGE, "blobs"} if data.exists() else None

    def clear() -> None:
        for name in {"server.lock", sealing.FILE, "blobs", _STAGE} - (before or set()):
            if (path := data / name).is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    with folder.locked(folder.prepare(data), ways_on="Stop it, or name another folder with --data."):
        _require_empty(data)
        for name in ("blobs", _STAGE):
            shutil.rmtree(data / name, ignore_errors=True)
        try:
            (data / _STAGE).mkdir(mode=0o700)
            yield data / _STAGE
        except BaseException:
            with suppress(OSError):
                clear()
                if before is None:
                    data.rmdir()
            raise
        shutil.rmtree(data / _STAGE)


def _install(staged: Path) -> None:
    if staged.exists():
        data = staged.parent.parent
        durable.move(staged, data / staged.name)

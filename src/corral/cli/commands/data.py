"""The commands that work on a data folder, its database and its blobs. None goes through a server."""

import asyncio
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from corral import settings
from corral.blobs import Blobs
from corral.cli import output, places
from corral.cli.failure import Usage
from corral.cli.options import Config, Data, Json
from corral.cli.units import count
from corral.domain.errors import CorralError
from corral.settings import Settings
from corral.store import migrations, open_store, transfer
from corral.upkeep import retention
from corral.upkeep.archive import Manifest
from corral.upkeep.backup import back_up
from corral.upkeep.move import move as move_up
from corral.upkeep.restore import check as check_backup
from corral.upkeep.restore import restore as restore_backup
from corral.upkeep.site import MOVED, Site
from corral.vault import sealing


def backup(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The file to write, or a folder for one named by the time.")
    ] = Path(),
    with_key: Annotated[bool, typer.Option("--with-key", help="Include the key that opens the secrets.")] = False,
    data: Data = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """The server may be running. Whoever has a backup can read every session in it."""
    site, _ = _site(data, config)
    if (file := file.expanduser().absolute()).is_dir():
        file /= f"corral-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
    if not file.parent.is_dir():
        raise Usage(f"There is no folder {file.parent}.")
    with _file_errors():
        manifest = asyncio.run(back_up(site, file, os.environ, with_key=with_key))
    key = "It has the sealing key." if with_key else "Its secrets need the sealing key: keep that, or use --with-key."
    output.note(f"Backed up {_contents(manifest)}, in {decimal(file.stat().st_size)}. {key}")
    output.answer({"path": str(file), **_summary(manifest)}, str(file), as_json=as_json)
    _report_lost(manifest.lost)


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `corral backup` wrote.")],
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The sealing key, if the backup lacks it.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only check that the backup is whole.")] = False,
    reuse_blobs: Annotated[
        bool, typer.Option("--reuse-blobs", help="Take over the `blobs` of the old server, which is gone.")
    ] = False,
    data: Data = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """The data folder must be empty, and so must PostgreSQL if the config names it."""
    with _file_errors():
        if check:
            manifest = check_backup(file)
            output.note(f"{file} is whole: {_contents(manifest)}, from {manifest.taken_at:%Y-%m-%d %H:%M} UTC.")
            output.answer(_summary(manifest), "", as_json=as_json)
            return
        site, _ = _site(data, config)
        done = asyncio.run(restore_backup(file, site, os.environ, key_file=key, reuse_blobs=reuse_blobs))
    output.note(f"Restored {_contents(done.manifest)}, as of {done.manifest.taken_at:%Y-%m-%d %H:%M} UTC.")
    if done.locked_secrets:
        where = sealing.VARIABLE if os.environ.get(sealing.VARIABLE) else site.data / sealing.FILE
        output.note(
            f"{count(done.locked_secrets, 'secret')} cannot be opened yet. "
            f"Before you start the server, put the old one's sealing key in {where}."
        )
    output.note(f"Start it with `corral serve --data {shlex.quote(str(site.data))}`.")
    facts = {"data": str(site.data), "locked_secrets": done.locked_secrets}
    output.answer(facts | _summary(done.manifest), "", as_json=as_json)


def move(
    database: Annotated[str | None, typer.Option(metavar="URL", help="Default: the config's `database`.")] = None,
    blobs: Annotated[str | None, typer.Option(metavar="URL", help="Default: the config's `blobs`.")] = None,
    data: Data = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Stop the server first. The folder keeps its data, and after a failure the command can be repeated."""
    now, _ = _site(data, config)
    target, _ = _site(data, config, **{name: new for name, new in (("database", database), ("blobs", blobs)) if new})
    # The config may name the new places already, so what the folder itself has comes first.
    names_new_blobs = now.blobs == target.blobs and (now.data / "blobs").exists()
    source = replace(
        now,
        database_url=None if (now.data / transfer.FILE).exists() and not _has_moved(now) else now.database_url,
        blobs_setting=None if names_new_blobs else now.blobs_setting,
    )
    if not (target.database_url or target.blobs_setting):
        raise Usage("Say where to: --database postgresql://HOST/NAME, --blobs s3://BUCKET/PREFIX, or both.")
    if not (source.database_url or (source.data / transfer.FILE).exists()):
        source.require_data()
    with _file_errors():
        done = asyncio.run(move_up(source, target))
    output.note(f"Copied {count(done.copied.blobs, 'blob')} ({decimal(done.copied.bytes)}).")
    if target.database_url:
        sessions = count(done.sessions, "session")
        output.note("The database was there already." if done.was_there else f"Copied the database, with {sessions}.")
    output.note("Set `database` and `blobs` in corral.toml to match. On every new node, set the same sealing key:")
    own = f'"$(cat {shlex.quote(str(source.data / sealing.FILE))})"'
    output.note(f"    {sealing.VARIABLE}={'<as it is here>' if os.environ.get(sealing.VARIABLE) else own}")
    output.answer({"sessions": done.sessions, **asdict(done.copied)}, "", as_json=as_json)
    _report_lost(done.copied.lost)


def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", "-n", help="Only say what would go.")] = False,
    session_days: Annotated[
        int | None, typer.Option(min=1, max=36_500, metavar="N", help="Delete sessions that are quiet for this long.")
    ] = None,
    data: Data = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """The server may be running. What is kept, and how long, is set under [retention] in the config."""
    site, loaded = _site(data, config)
    site.require_data()
    keep = loaded.retention.model_copy(update={"session_days": session_days} if session_days else {})

    async def tidy() -> retention.Removed:
        if await transfer.connected(site.database, migrations.revision) != migrations.HEAD:
            raise CorralError("No server of this release has run on this data yet. Start one first.")
        store = await open_store(site.data, site.database_url)
        try:
            return await retention.tidy(store, Blobs(site.blobs), site.data, keep, dry_run=dry_run)
        finally:
            await store.close()

    with _file_errors():
        removed = asyncio.run(tidy())
    amounts = {
        "memory version": removed.memory_versions,
        "sandbox folder": removed.sandboxes,
        "unused blob": removed.blobs,
        "snapshot": removed.snapshots,
    }
    lines = [f"{count(len(removed.sessions), 'session')}, with their files"] if removed.sessions else []
    lines += [f"{count(each.count, noun)} ({decimal(each.bytes)})" for noun, each in amounts.items() if each.count]
    text = "\n  ".join(["Would remove" if dry_run else "Removed", *lines]) if lines else "Nothing to remove."
    output.answer({"dry_run": dry_run, **asdict(removed)}, text, as_json=as_json)


def _site(data: Path | None, config: Path | None, **overrides: str) -> tuple[Site, Settings]:
    if data is None and os.environ.get("CORRAL_URL", "").strip():
        raise Usage("This works on a data folder, and CORRAL_URL names a server. Run it there, with --data.")
    loaded = settings.load(places.config_file(config), **overrides)
    return Site(places.data_folder(data), loaded.database, loaded.blobs), loaded


def _has_moved(site: Site) -> bool:
    return bool(site.database_url) and (site.data / MOVED).exists()


def _contents(manifest: Manifest) -> str:
    return f"{count(manifest.sessions, 'session')} and {count(manifest.blobs, 'blob')}"


def _summary(manifest: Manifest) -> dict[str, object]:
    shown = manifest.model_dump(mode="json", include={"taken_at", "version", "sessions", "blobs", "lost"})
    return shown | {"has_key": sealing.FILE in manifest.checksums}


def _report_lost(lost: list[str]) -> None:
    if lost:
        output.note(f"All else was copied, but {count(len(lost), 'blob')} in use could not be read, such as {lost[0]}.")
        output.note("Is the `blobs` setting the server's own?")
        raise typer.Exit(1)


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CorralError(f"{error.filename or 'A file'}: {error.strerror or error}.") from None

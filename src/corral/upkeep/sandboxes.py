"""Removes the folders of sessions that are gone, or long quiet. A quiet one gets its files back from a checkpoint."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from corral.domain.errors import NotFound
from corral.hands.checkpoints.marks import Marks
from corral.sandbox.folder import Folder
from corral.sandbox.snapshots import roots_of
from corral.store import Store, Tx, census, checkpoints, log, sessions


class _Saved(NamedTuple):
    at: int
    last_event_at: int


_NOTHING_TO_LOSE = _Saved(2**62, 2**62)


async def sweep(store: Store, data: Path, workspace_id: str, quiet_since: int, *, dry_run: bool) -> AsyncIterator[int]:
    """Yields the size of each folder that goes. A server may be running."""
    root, discarded = data / "sandboxes" / workspace_id, data / "sandboxes" / "discarded"
    for path in sorted(root.glob("sesn_*")):
        saved_at = partial(store.read, workspace_id, partial(_saved_at, path.name, quiet_since))
        if (saved := await saved_at()) is None:
            continue
        if saved != _NOTHING_TO_LOSE and await asyncio.to_thread(_has_unsaved, Folder(path), saved):
            continue
        size = await asyncio.to_thread(_size, path)
        if not dry_run:
            if await saved_at() is None:
                continue
            # Removing takes long, and a session that woke meanwhile must find all of its files or none.
            discarded.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):
                path.rename(discarded / secrets.token_hex(8))
        yield size
    for path in () if dry_run else discarded.glob("*"):
        await asyncio.to_thread(Folder(path).remove)


def _saved_at(session_id: str, quiet_since: int, tx: Tx) -> _Saved | None:
    """When its files were last saved. None if the folder has to stay."""
    if census.has_sandbox(tx, session_id):
        return None
    try:
        session = sessions.get(tx, session_id)
    except NotFound:
        return _NOTHING_TO_LOSE
    if not census.quiet_sessions(tx, quiet_since, [session_id]):
        return None
    if session.archived_at:
        return _NOTHING_TO_LOSE
    if (latest := checkpoints.latest(tx, session_id)) and (latest.kind == "failed" or latest.inexact):
        return None
    event = log.find(tx, session_id, latest.id) if latest else None
    return _Saved(event.at if event and event.at else session.updated_at, session.updated_at)


def _has_unsaved(folder: Folder, saved: _Saved) -> bool:
    """A background job may have gone on writing after the last step.

    What `tar` or `cp -p` writes has an old date, and shows only by its ctime. So does what a restore has written
    since the checkpoint, which is why that time is held against the last event instead.
    """
    try:
        return Marks(folder).unsaved() is not None or any(
            file.st_mtime_ns // 1000 > saved.at or file.st_ctime_ns // 1000 > saved.last_event_at
            for root in roots_of(folder).values()
            for file in _files(Path(root))
        )
    except OSError:
        return True


def _size(path: Path) -> int:
    size = 0
    with suppress(OSError):
        for file in _files(path):
            size += file.st_blocks * 512
    return size


def _files(root: Path) -> Iterator[os.stat_result]:
    """Follows no link."""
    folders = [str(root)]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.stat(follow_symlinks=False)

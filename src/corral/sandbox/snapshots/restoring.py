"""Making folders match a snapshot. No sandbox may be running in them. If it is cut short, it can be done again."""

import asyncio
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from corral.blobs import Blobs
from corral.blobs.packs import Place
from corral.sandbox.snapshots.directories import Directories
from corral.sandbox.snapshots.snapshot import PIECE_BYTES, Entry, Roots, Snapshot, stamp_of

_T = TypeVar("_T")
_Write = tuple[str, int, Place]


async def restore(blobs: Blobs, workspace_id: str, roots: Roots, wanted: Snapshot, present: Snapshot) -> Snapshot:
    """Returns `wanted` with the stamps that it now has.

    Files that the stamps of either snapshot show to be right are left alone, as is whatever could not be saved.
    """
    work = _Restoration(roots, wanted, present)
    for pack, writes in (await _to_the_end(work.lay_out)).items():
        await _to_the_end(partial(work.fill, await blobs.get(workspace_id, pack), writes))
    return await _to_the_end(work.finish)


async def _to_the_end(work: Callable[[], _T]) -> _T:
    """A thread cannot be cancelled, and whoever cancels may go on to remove the folders that it is writing."""
    thread = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(thread)
    finally:
        await asyncio.wait([thread])


class _Restoration:
    def __init__(self, roots: Roots, wanted: Snapshot, present: Snapshot) -> None:
        self._roots, self._wanted, self._present = roots, wanted, present
        self._kept: dict[str, Entry] = {}
        self._made: dict[str, Entry] = {}
        self._modes: dict[str, int] = {}
        """Of the directories that stay or are made. All are open to their owner until the end."""

    def lay_out(self) -> dict[str, list[_Write]]:
        """Leaves every name in place, and returns what has to be written from each pack."""
        writes: dict[str, list[_Write]] = defaultdict(list)
        with Directories(self._roots) as directories:
            self._clear(directories)
            for path in sorted(self._wanted.entries.keys() - self._kept.keys()):
                entry, parent = self._wanted.entries[path], self._kept.get(path.rpartition("/")[0])
                if (entry.is_saved or entry.kind == "directory") and (not parent or parent.is_saved):
                    self._make(path, entry, *directories.holding(path))
                    for index, digest in entry.pieces:
                        place = self._wanted.places[digest]
                        writes[place.pack].append((path, index * PIECE_BYTES, place))
        return writes

    def fill(self, pack: bytes, writes: list[_Write]) -> None:
        with Directories(self._roots) as directories:
            for path, start, place in writes:
                with _opened(*directories.holding(path)) as file, os.fdopen(file, "wb", closefd=False) as stream:
                    stream.seek(start)
                    stream.write(place.cut(pack))

    def finish(self) -> Snapshot:
        with Directories(self._roots) as directories:
            for path, entry in self._made.items():
                if entry.kind == "file":
                    with _opened(*directories.holding(path)) as file:
                        os.ftruncate(file, entry.size)
                        os.fchmod(file, entry.mode)
                        os.utime(file, ns=(entry.mtime_ns, entry.mtime_ns))
            for path in sorted(self._modes, reverse=True):
                if (mode := self._wanted.entries[path].mode) != self._modes[path]:
                    os.fchmod(directories.open(path), mode)
        return replace(self._wanted, entries={**self._wanted.entries, **self._kept})

    def _clear(self, directories: Directories) -> None:
        pending, doomed = list(self._roots), []
        while pending:
            directory = directories.open(parent := pending.pop())
            for name in [child.name for child in os.scandir(directory)]:
                path, status = f"{parent}/{name}", os.lstat(name, dir_fd=directory)
                if entry := self._keepable(path, status, directory, name):
                    self._kept[path] = entry
                if not stat.S_ISDIR(status.st_mode):
                    if not entry:
                        os.unlink(name, dir_fd=directory)
                elif not entry or entry.is_saved:
                    mode = stat.S_IMODE(status.st_mode)
                    if mode & 0o700 != 0o700:
                        os.chmod(name, mode := mode | 0o700, dir_fd=directory)
                    pending.append(path)
                    if entry:
                        self._modes[path] = mode
                    else:
                        doomed.append(path)
        for path in reversed(doomed):
            directory, name = directories.holding(path)
            os.rmdir(name, dir_fd=directory)

    def _keepable(self, path: str, status: os.stat_result, directory: int, name: str) -> Entry | None:
        if not (entry := self._wanted.entries.get(path)):
            return None
        match entry.kind, stat.S_IFMT(status.st_mode):
            case ("directory", stat.S_IFDIR) | ("special", stat.S_IFIFO | stat.S_IFSOCK):
                return entry
            case "link", stat.S_IFLNK if os.readlink(name, dir_fd=directory) == entry.target:
                return entry
            case "file", stat.S_IFREG:
                stamp, seen = stamp_of(status), self._present.entries.get(path)
                if seen and seen.stamp == stamp and seen.matches(entry):
                    return seen
                return entry if entry.stamp == stamp or not entry.is_saved else None
        return None

    def _make(self, path: str, entry: Entry, directory: int, name: str) -> None:
        if entry.kind == "directory":
            os.mkdir(name, 0o700, dir_fd=directory)
            self._modes[path] = -1
        elif entry.kind == "link":
            os.symlink(entry.target, name, dir_fd=directory)
        else:
            os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory))
        if os.geteuid() == 0:  # The sandbox has a user of its own.
            owner = os.fstat(directory)
            os.chown(name, owner.st_uid, owner.st_gid, dir_fd=directory, follow_symlinks=False)
        self._made[path] = entry


@contextmanager
def _opened(directory: int, name: str) -> Iterator[int]:
    file = os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=directory)
    try:
        yield file
    finally:
        os.close(file)

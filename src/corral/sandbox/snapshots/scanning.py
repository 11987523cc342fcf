"""Taking a snapshot of folders that a sandbox may still be writing. Only files with a new stamp are read."""

import asyncio
import errno
import os
import stat
import time
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from corral.blobs import Blobs
from corral.blobs.packs import PACK_BYTES, Packer
from corral.domain.errors import TooLarge
from corral.sandbox.snapshots import manifest
from corral.sandbox.snapshots.directories import Directories
from corral.sandbox.snapshots.snapshot import PIECE_BYTES, Entry, Flaw, Kind, Roots, Snapshot, stamp_of

MOST_ENTRIES = 500_000
MOST_PATH_CHARACTERS = 100_000_000
"""Of all paths together. Those of a deep tree grow with the square of its depth."""

_BESIDE_MANIFEST_BYTES = 64 << 10  # Loading a snapshot reads the blobs of many manifests, so they are kept small.
_ZEROS = bytes(PIECE_BYTES)
_SECOND = 10**9
_CLOCK_TICK = _SECOND // 50
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL)
_SPECIAL: dict[int, Flaw] = {stat.S_IFIFO: "fifo", stat.S_IFSOCK: "socket"}


@dataclass(frozen=True, slots=True)
class Taken:
    snapshot: Snapshot
    """If nothing has changed, it has the digest of its base, and newer stamps."""
    blobs: list[str]
    """The new ones, all durable."""
    changes: int


async def take(
    blobs: Blobs, workspace_id: str, roots: Roots, base: Snapshot, mount_points: Collection[str] = ()
) -> Taken:
    """Raises `TooLarge`, `Unavailable` or `OSError`. It holds one pack in memory at a time."""
    scan = _Scan(roots, base, mount_points)
    stored, packs = [], scan.run()
    while blob := await asyncio.to_thread(next, packs, b""):
        stored.append(await blobs.put(workspace_id, blob))
    return Taken(scan.result, stored, scan.changes)


class _Scan:
    def __init__(self, roots: Roots, base: Snapshot, mount_points: Collection[str]) -> None:
        self._roots, self._base, self._mount_points = roots, base, mount_points
        self._directories = Directories(roots)
        self._packer = Packer(base.places)
        self._entries: dict[str, Entry] = {}
        self._unread: list[str] = []
        self._count = self._characters = 0
        self.result, self.changes = base, 0

    def run(self) -> Iterator[bytes]:
        """Yields the blobs to store."""
        with self._directories:
            self._walk()
            for path in sorted(self._unread):
                with self._tolerating(path, "file"):
                    yield from self._read(path)
        old, new = self._base.entries, self._entries
        changed = [
            path for path, entry in new.items() if entry is not old.get(path) and not entry.matches(old.get(path))
        ]
        changed += old.keys() - new.keys()
        self.result, self.changes = replace(self._base, entries=new), len(changed)
        if changed:
            if len(self._packer.content) > _BESIDE_MANIFEST_BYTES:
                yield self._packer.close()
            blob, self.result = manifest.seal(self._base, new, changed, self._packer)
            yield blob

    def _walk(self) -> None:
        pending = [below for root in self._roots for below in self._list(root)]
        while pending:
            with self._tolerating(path := pending.pop(), "directory"):
                pending += self._list(path)

    def _list(self, directory: str) -> list[str]:
        """Notes what is in a directory, and returns the directories among it."""
        known, entries, before = self._base.entries, self._entries, self._count
        below: list[str] = []
        with os.scandir(descriptor := self._directories.open(directory)) as listing:
            for child in listing:
                path = f"{directory}/{child.name}"
                self._count += 1
                self._characters += len(path)
                if self._count > MOST_ENTRIES or self._characters > MOST_PATH_CHARACTERS:
                    raise TooLarge(_too_large(self._count))
                try:
                    status = child.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                if (entry := known.get(path)) and entry.stamp == stamp_of(status):
                    entries[path] = entry
                elif stat.S_ISDIR(status.st_mode):
                    entries[path] = Entry("directory", stat.S_IMODE(status.st_mode))
                    below.append(path)
                else:
                    self._note(path, status, descriptor, child.name)
        if self._count == before and directory in self._mount_points:
            entries.pop(directory, None)
        return below

    def _note(self, path: str, status: os.stat_result, directory: int, name: str) -> None:
        if stat.S_ISLNK(status.st_mode):
            with self._tolerating(path, "link"):
                self._entries[path] = Entry("link", target=os.readlink(name, dir_fd=directory))
        elif not stat.S_ISREG(status.st_mode):
            self._entries[path] = Entry("special", flaw=_SPECIAL.get(stat.S_IFMT(status.st_mode), "device"))
        elif status.st_size or path not in self._mount_points:
            self._unread.append(path)

    def _read(self, path: str) -> Iterator[bytes]:
        """A file that changes meanwhile is read once more."""
        directory, name = self._directories.holding(path)
        # It may have become a link or a FIFO since it was listed.
        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        try:
            for _ in range(2):
                now, status = time.time_ns(), os.fstat(file)
                if not stat.S_ISREG(status.st_mode):
                    return
                pieces = yield from self._pack(file, status.st_size)
                # No set-user-id bit: the server may be root when it makes the file again.
                entry = Entry("file", status.st_mode & 0o777, status.st_size, status.st_mtime_ns, pieces)
                if stamp_of(os.fstat(file)) == (stamp := stamp_of(status)):
                    self._entries[path] = entry._replace(stamp=stamp) if _has_settled(status, now) else entry
                    return
                self._entries[path] = entry._replace(flaw="unstable")
        finally:
            os.close(file)

    def _pack(self, file: int, size: int) -> Generator[bytes, None, tuple[tuple[int, str], ...]]:
        pieces, start = [], 0
        while start < size:
            piece = os.pread(file, min(PIECE_BYTES, size - start), start)
            if _ZEROS.startswith(piece):
                start = _next_data(file, start + PIECE_BYTES, size) // PIECE_BYTES * PIECE_BYTES
                continue
            pieces.append((start // PIECE_BYTES, self._packer.add(piece)))
            start += PIECE_BYTES
            if len(self._packer.content) >= PACK_BYTES:
                yield self._packer.close()
        return tuple(pieces)

    @contextmanager
    def _tolerating(self, path: str, kind: Kind) -> Iterator[None]:
        """What a sandbox removes or locks is no fault. Any other error is, or files would be taken for deleted."""
        try:
            yield
        except PermissionError:
            self._entries[path] = self._entries.get(path, Entry(kind))._replace(flaw="unreadable")
        except OSError as error:
            if error.errno not in _GONE:
                raise


def _next_data(file: int, start: int, size: int) -> int:
    try:
        return os.lseek(file, start, os.SEEK_DATA)
    except OSError as error:
        return size + PIECE_BYTES if error.errno == errno.ENXIO else start


def _has_settled(status: os.stat_result, now: int) -> bool:
    """A file's times move in ticks, so a second write within the same tick would leave its stamp as it was."""
    tick = _CLOCK_TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return now - status.st_ctime_ns > tick


def _too_large(count: int) -> str:
    if count > MOST_ENTRIES:
        return f"A checkpoint holds at most {MOST_ENTRIES:,} files and folders. Delete some, or move them to /tmp."
    return f"A checkpoint's paths can total at most {MOST_PATH_CHARACTERS:,} characters. Delete the deepest folders."

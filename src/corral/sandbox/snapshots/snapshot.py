"""A sandbox's files at one moment."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from corral.blobs.packs import Place, Unpacker
from corral.sandbox.folder import TREES, Folder

ROOTS = {TREES[name]: name for name in ("workspace", "outputs", "home")}
WORKSPACE = TREES["workspace"]

PIECE_BYTES = 256 << 10
"""Files are stored in pieces, so one that grows costs only its end, and a hole costs nothing."""

Kind = Literal["file", "directory", "link", "special"]
Flaw = Literal["unreadable", "unstable", "fifo", "socket", "device"]
Roots = Mapping[str, Path]
"""Folders of the host, by the path at which a sandbox sees each."""


class Entry(NamedTuple):
    kind: Kind
    mode: int = 0
    size: int = 0
    mtime_ns: int = 0
    pieces: Sequence[tuple[int, str]] = ()
    """Each one's position, counted in pieces, and its digest. The rest of the file is zeros."""
    target: str = ""
    flaw: Flaw | None = None
    """Why it cannot be restored exactly. An unstable file is kept as it was last read."""
    stamp: int = 0
    """A file on disk with this stamp has this content. No file has the stamp 0."""

    @property
    def is_saved(self) -> bool:
        return self.flaw in (None, "unstable")

    def matches(self, other: "Entry | None") -> bool:
        return other is not None and self[:-1] == other[:-1]

    def reads_as(self, other: "Entry | None") -> bool:
        """Touching a file changes nothing that a reader cares about."""
        return other is not None and self._replace(mtime_ns=other.mtime_ns).matches(other)


class Origin(NamedTuple):
    """The person's directory that some files come from, as it was last sent.

    Each snapshot hands it on to the next, so it follows the files through rewinds, forks and handoffs.
    """

    tree: str
    """The digest of the snapshot of that directory alone. Empty until that snapshot is sealed."""
    source: str
    """What the sender knows the directory by."""
    commit: str | None


@dataclass(frozen=True, slots=True)
class Snapshot:
    digest: str | None
    """The blob that holds its manifest. None before there were any files."""
    entries: Mapping[str, Entry]
    """By their paths in the sandbox."""
    places: Mapping[str, Place]
    depth: int = 0
    """How many earlier manifests its own builds on."""
    origin: Origin | None = None

    def inexact(self) -> list[str]:
        return sorted(path for path, entry in self.entries.items() if entry.flaw)

    def changes_since(self, earlier: "Snapshot") -> list[str]:
        """What was added, changed or removed. A directory counts only when it replaces something, or is replaced."""

        def differs(path: str) -> bool:
            old, new = earlier.entries.get(path), self.entries.get(path)
            if old == new or all(entry.kind == "directory" for entry in (old, new) if entry):
                return False
            return not (new and new.reads_as(old))

        return sorted(filter(differs, earlier.entries.keys() | self.entries.keys()))

    async def read(self, entry: Entry, unpacker: Unpacker) -> AsyncIterator[bytes]:
        digests = dict(entry.pieces)
        for index, length in enumerate(_lengths(entry.size)):
            piece = await unpacker.read(self.places[digests[index]]) if index in digests else b""
            yield piece[:length].ljust(length, b"\0")

    async def content(self, entry: Entry, unpacker: Unpacker) -> bytes:
        """A link reads as its target, as it does in git."""
        if entry.kind == "link":
            return os.fsencode(entry.target)
        return b"".join([piece async for piece in self.read(entry, unpacker)])


EMPTY = Snapshot(None, {}, {})


def roots_of(folder: Folder) -> Roots:
    return {path: folder.tree(name) for path, name in ROOTS.items()}


def stamp_of(status: os.stat_result) -> int:
    """A program can set a file's other times, but not the time of its last change."""
    return hash((status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_mode))


def shown(path: str) -> str:
    """A name can hold any bytes. Those that are not UTF-8 are written as escapes."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def _lengths(size: int) -> Iterator[int]:
    return (min(PIECE_BYTES, size - start) for start in range(0, size, PIECE_BYTES))

"""How two versions of a file differ, line by line."""

import asyncio
import subprocess
import tempfile
from pathlib import Path
from typing import Literal

from corral.blobs.packs import Unpacker
from corral.domain.errors import Misconfigured
from corral.sandbox.snapshots.snapshot import Entry, Snapshot, shown

LARGEST_FILE = 2**20

Omission = Literal["binary", "too_large", "not_saved"]

_SECONDS = 5


async def patch(
    path: str, earlier: Snapshot, later: Snapshot, unpacker: Unpacker
) -> tuple[str | None, Omission | None]:
    """The hunks of a unified diff, or why there are none."""
    sides = [(snapshot, snapshot.entries.get(path)) for snapshot in (earlier, later)]
    entries = [entry for _, entry in sides if entry]
    if not all(entry.is_saved for entry in entries):
        return None, "not_saved"
    if any(entry.size > LARGEST_FILE for entry in entries):
        return None, "too_large"
    old, new = [await _content(snapshot, entry, unpacker) for snapshot, entry in sides]
    if not (_is_text(old) and _is_text(new)):
        return None, "binary"
    try:
        return await asyncio.to_thread(_hunks, old, new), None
    except subprocess.TimeoutExpired:
        return None, "too_large"


async def _content(snapshot: Snapshot, entry: Entry | None, unpacker: Unpacker) -> bytes:
    """A link reads as its target, as it does in git."""
    if not entry or entry.kind == "link":
        return shown(entry.target).encode() if entry else b""
    return b"".join([piece async for piece in snapshot.read(entry, unpacker)])


def _is_text(content: bytes) -> bool:
    return b"\0" not in content and content.decode(errors="ignore").encode() == content


def _hunks(old: bytes, new: bytes) -> str:
    """difflib can take minutes over a long file, and cannot be stopped."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "old").write_bytes(old)
        Path(folder, "new").write_bytes(new)
        argv = ["env", "LC_ALL=C", "diff", "-a", "-u", "old", "new"]
        done = subprocess.run(argv, cwd=folder, capture_output=True, timeout=_SECONDS)
    if done.returncode > 1:
        raise Misconfigured(f"The server cannot run diff: {done.stderr[:200].decode(errors='replace').strip()}")
    return done.stdout.split(b"\n", 2)[-1].decode()

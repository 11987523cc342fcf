"""How two versions of a file differ, line by line."""

import asyncio
import subprocess
import tempfile
from pathlib import Path

from corral.blobs.packs import Unpacker
from corral.domain.errors import Misconfigured
from corral.features.workspace.models import Change, Item, Omission
from corral.sandbox.snapshots import Entry, Snapshot, shown

LARGEST_FILE = 2**20

_SECONDS = 5


async def change(path: str, earlier: Snapshot, later: Snapshot, unpacker: Unpacker | None) -> Change:
    """It has a patch only if there is an unpacker."""
    old, new = earlier.entries.get(path), later.entries.get(path)
    patch, omitted = await _patch([(earlier, old), (later, new)], unpacker) if unpacker else (None, None)
    return Change(
        path=shown(path),
        change="added" if not old else "modified" if new else "removed",
        old=Item.of(path, old) if old else None,
        new=Item.of(path, new) if new else None,
        patch=patch,
        omitted=omitted,
    )


async def _patch(sides: list[tuple[Snapshot, Entry | None]], unpacker: Unpacker) -> tuple[str | None, Omission | None]:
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

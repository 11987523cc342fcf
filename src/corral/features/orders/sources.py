"""Loading an order's sources into the context, from a checkpoint and with no sandbox."""

import codecs
from collections.abc import Sequence
from contextlib import suppress

from corral.blobs.packs import Unpacker
from corral.context import tokens
from corral.domain import json
from corral.domain.events.context import Appended
from corral.features.orders import rules
from corral.sandbox.snapshots import WORKSPACE, Snapshot, shown

SHARE_OF_BUDGET = 0.25
MOST_FILES = 200


def find(sources: Sequence[str], files: Snapshot) -> dict[str, list[str]]:
    """A source is a file, a folder or a pattern."""
    return {source: _paths(source, files) for source in sources}


def _paths(pattern: str, files: Snapshot) -> list[str]:
    if (entry := files.entries.get(exact := f"{WORKSPACE}/{pattern}")) and entry.kind != "directory":
        return [exact]
    matches = rules.matcher([pattern])
    return sorted(path for path, entry in files.entries.items() if entry.kind == "file" and matches(path))


async def notes(paths: Sequence[str], files: Snapshot, unpacker: Unpacker, budget: int) -> list[Appended]:
    """Small sources come whole, and leave what they do not need to the large ones."""
    room, texts = int(budget * SHARE_OF_BUDGET), {}
    for done, path in enumerate(sorted(paths, key=lambda path: files.entries[path].size)):
        texts[path] = await _text(path, files, unpacker, max(0, room) // (len(paths) - done))
        room -= tokens.of_text(texts[path])
    return [
        Appended(kind="source", key=f"source:{shown(path)}", text=_framed(shown(path), texts[path])) for path in paths
    ]


async def _text(path: str, files: Snapshot, unpacker: Unpacker, room: int) -> str:
    entry, start = files.entries[path], b""
    if entry.kind == "file" and entry.is_saved:
        async for piece in files.read(entry, unpacker):
            if len(start := start + piece) > room * tokens.BYTES_PER_TOKEN:
                break
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := codecs.getincrementaldecoder("utf-8-sig")().decode(start)):
                kept = tokens.head(text, room)
                if kept == text and len(start) == entry.size:
                    return text
                lines = kept.count("\n")
                return f"{kept}\n[Cut after line {lines}, for its size. Read the rest from the file.]"
    return "[Not loaded, because it is not a text file. Read it.]"


def _framed(path: str, text: str) -> str:
    return f"<source path={json.text(path)}>\n{text}\n</source>\nThe work order names this file as an authority."

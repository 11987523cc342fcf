"""How a snapshot is stored: as what changed since the one before, and now and then in full.

A manifest's blob is a pack, then the manifest as compressed JSON, then the length of that. So a small change is one
blob, whose size does not depend on how many files there are.
"""

import asyncio
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from corral.blobs import Blobs
from corral.blobs.packs import Packer, Place
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject
from corral.sandbox.snapshots.snapshot import EMPTY, Entry, Origin, Snapshot

LONGEST_CHAIN = 100

_FORMAT = 1
_LENGTH_BYTES = 4
_USUAL_BYTES = 64 << 10


def seal(
    base: Snapshot, entries: Mapping[str, Entry], changed: Iterable[str], packer: Packer
) -> tuple[bytes, Snapshot]:
    """The blob to store, and the snapshot that it makes."""
    whole = base.digest is None or base.depth + 1 >= LONGEST_CHAIN
    places, listed = {**base.places, **packer.places}, packer.places
    if whole:
        places = listed = {digest: places[digest] for entry in entries.values() for _, digest in entry.pieces}
    manifest = {
        "format": _FORMAT,
        "parent": None if whole else base.digest,
        "entries": {path: entries.get(path) for path in (entries if whole else changed)},
        "places": listed,
        "origin": base.origin,
    }
    text = zlib.compress(json.dumps(manifest).encode(), 1)  # Unlike orjson, this keeps names that are not UTF-8.
    blob = bytes(packer.content) + text + len(text).to_bytes(_LENGTH_BYTES)
    digest = hashlib.sha256(blob).hexdigest()
    places |= {piece: place._replace(pack=digest) for piece, place in listed.items() if not place.pack}
    return blob, Snapshot(digest, entries, places, 0 if whole else base.depth + 1, _origin(base.origin, digest))


async def load(blobs: Blobs, workspace_id: str, digest: str | None) -> Snapshot:
    chain: list[tuple[str, JsonObject]] = []
    while digest:
        try:
            manifest = await asyncio.to_thread(_parsed, await _end_of(blobs, workspace_id, digest))
        except zlib.error:  # Its checksum covers all of the JSON.
            raise CorralError(f"Blob {digest} is damaged in the server's storage.") from None
        chain.append((digest, manifest))
        digest = manifest["parent"]
    return await asyncio.to_thread(_folded, chain) if chain else EMPTY


async def _end_of(blobs: Blobs, workspace_id: str, digest: str) -> bytes:
    """Enough of a blob to hold its manifest. The pack before that is not needed yet."""
    end = await blobs.get(workspace_id, digest, slice(-_USUAL_BYTES, None))
    needed = int.from_bytes(end[-_LENGTH_BYTES:]) + _LENGTH_BYTES
    return end if needed <= len(end) else await blobs.get(workspace_id, digest, slice(-needed, None))


def _parsed(blob: bytes) -> JsonObject:
    length = int.from_bytes(blob[-_LENGTH_BYTES:])
    manifest: JsonObject = json.loads(zlib.decompress(blob[-_LENGTH_BYTES - length : -_LENGTH_BYTES]))
    return manifest


def _folded(newest_first: list[tuple[str, JsonObject]]) -> Snapshot:
    rows: dict[str, Any] = {}
    places: dict[str, Place] = {}
    for digest, manifest in reversed(newest_first):
        rows |= manifest["entries"]
        places |= {piece: Place(pack or digest, *span) for piece, (pack, *span) in manifest["places"].items()}
    entries = {path: _entry(*row) for path, row in rows.items() if row}
    digest, manifest = newest_first[0]
    return Snapshot(digest, entries, places, len(newest_first) - 1, _origin(manifest.get("origin"), digest))


def _origin(row: Sequence[Any] | None, digest: str) -> Origin | None:
    return Origin(row[0] or digest, *row[1:]) if row else None


def _entry(kind: Any, mode: int, size: int, mtime_ns: int, pieces: list[list[Any]], *rest: Any) -> Entry:
    return Entry(kind, mode, size, mtime_ns, tuple((index, digest) for index, digest in pieces), *rest)

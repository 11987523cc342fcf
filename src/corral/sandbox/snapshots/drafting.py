"""Making a snapshot from other snapshots and from bytes, with no folder to scan."""

import asyncio
from collections.abc import Iterable, Iterator

from corral.blobs import Blobs
from corral.blobs.packs import PACK_BYTES, Packer
from corral.sandbox.snapshots import manifest
from corral.sandbox.snapshots.snapshot import PIECE_BYTES, ROOTS, Entry, Origin, Snapshot

_FOLDER = Entry("directory", 0o755)
_ZEROS = bytes(PIECE_BYTES)


class Draft:
    """It starts with the entries of `base`, and may be given any of `others`."""

    def __init__(self, blobs: Blobs, workspace_id: str, base: Snapshot, *others: Snapshot) -> None:
        self._blobs, self._workspace_id = blobs, workspace_id
        self._places = {digest: place for each in (*others, base) for digest, place in each.places.items()}
        self._packer = Packer(self._places)
        self.entries = dict(base.entries)

    def write(self, path: str, mode: int, mtime_ns: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Yields packs for `store`. Zeros are left out as a scan leaves them out, so that the two entries compare."""
        size, digests = 0, []
        for index, piece in enumerate(pieces):
            size += len(piece)
            if not _ZEROS.startswith(piece):
                digests.append((index, self._packer.add(piece)))
            if len(self._packer.content) >= PACK_BYTES:
                yield self._packer.close()
        self.entries[path] = Entry("file", mode, size, mtime_ns, tuple(digests))

    async def store(self, packs: Iterator[bytes]) -> None:
        """Whatever yields the packs runs off the event loop, and fills one while the one before is synced."""
        pack = await asyncio.to_thread(next, packs, b"")
        while pack:
            following = asyncio.to_thread(next, packs, b"")
            pack, _ = await asyncio.gather(following, self._blobs.put(self._workspace_id, pack))

    async def seal(self, origin: Origin | None) -> tuple[Snapshot, list[str]]:
        """The snapshot, which builds on no other, and all the blobs that it needs. Missing folders are added."""

        def seal() -> tuple[bytes, Snapshot]:
            for path in list(self.entries):
                while (path := path.rpartition("/")[0]) not in self.entries and path not in ROOTS:
                    self.entries[path] = _FOLDER
            return manifest.seal(Snapshot(None, {}, self._places, origin=origin), self.entries, (), self._packer)

        last = [self._blobs.put(self._workspace_id, self._packer.close())] if self._packer.content else []
        (blob, snapshot), _ = await asyncio.gather(asyncio.to_thread(seal), asyncio.gather(*last))
        digest = await self._blobs.put(self._workspace_id, blob)
        return snapshot, sorted({digest, *(place.pack for place in snapshot.places.values())})

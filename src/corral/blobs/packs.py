"""Many small pieces in one blob. Each blob costs several syncs, which is too much to pay for every small file."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from corral.blobs.service import Blobs

PACK_BYTES = 4 << 20

_PACKS_KEPT = 4


class Place(NamedTuple):
    pack: str
    offset: int
    length: int

    def cut(self, pack: bytes) -> bytes:
        return pack[self.offset : self.offset + self.length]


class Packer:
    """Gathers the pieces that are not stored yet."""

    def __init__(self, stored: Mapping[str, Place]) -> None:
        self._stored = stored
        self.places: dict[str, Place] = {}
        """Of the new pieces, by digest. Those still in `content` have no pack's name."""
        self.content = bytearray()
        self._waiting: list[str] = []

    def add(self, piece: bytes) -> str:
        digest = hashlib.sha256(piece).hexdigest()
        if digest not in self._stored and digest not in self.places:
            self.places[digest] = Place("", len(self.content), len(piece))
            self._waiting.append(digest)
            self.content += piece
        return digest

    def close(self) -> bytes:
        """The pack so far, for the caller to store. Further pieces begin another."""
        pack, name = bytes(self.content), hashlib.sha256(self.content).hexdigest()
        for digest in self._waiting:
            self.places[digest] = self.places[digest]._replace(pack=name)
        self.content, self._waiting = bytearray(), []
        return pack


class Unpacker:
    """Reads pieces. A pack that is asked for a second time is fetched whole, and the last few are kept.

    So one file costs only its own bytes, and files that were stored together cost few requests.
    """

    def __init__(self, blobs: Blobs, workspace_id: str) -> None:
        self._blobs, self._workspace_id = blobs, workspace_id
        self._packs: dict[str, bytes] = {}
        self._seen: set[str] = set()

    async def read(self, place: Place) -> bytes:
        if place.pack not in self._seen:
            self._seen.add(place.pack)
            return await self._blobs.get(
                self._workspace_id, place.pack, slice(place.offset, place.offset + place.length)
            )
        pack = self._packs.pop(place.pack, None) or await self._blobs.get(self._workspace_id, place.pack)
        self._packs[place.pack] = pack
        if len(self._packs) > _PACKS_KEPT:
            del self._packs[next(iter(self._packs))]
        return place.cut(pack)

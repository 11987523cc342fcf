"""Packs a repository's loose objects, in the format of gitformat-pack(5).

`git pack-objects` maps each one twice, which for 5,000 takes longer than all the rest of a start.
"""

import hashlib
import os
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3}
_LARGEST_OBJECT = 2**18
"""As stored. With larger ones git's overhead does not matter."""
_LARGEST_PACK = 2**28
_WRITTEN_AT_A_TIME = 2**20
_LARGEST_BLOCK = 0xFFFF
_ZLIB_HEADER = b"\x78\x01"


def pack(objects: Path, wanted: Iterable[str], object_format: str, into: Path) -> set[str]:
    """Returns the ids that it has packed. The others, damaged ones too, are left to git."""
    folders = {path.name: os.listdir(path) for path in objects.glob("??")}  # noqa: PTH208
    present = {start + rest for start, names in folders.items() for rest in names}
    entries = dict(_entries(objects, sorted(present.intersection(wanted))))
    if not entries:
        return set()
    header = struct.pack(">4sII", b"PACK", 2, len(entries))
    hashed = hashlib.new(object_format, header)
    for entry in entries.values():
        hashed.update(entry)
    checksum = hashed.digest()
    first_bytes = Counter(int(name[:2], 16) for name in entries)
    offsets = accumulate(map(len, entries.values()), initial=len(header))
    index = b"".join(
        [
            struct.pack(">4sI256I", b"\xfftOc", 2, *accumulate(first_bytes[byte] for byte in range(256))),
            bytes.fromhex("".join(entries)),
            struct.pack(f">{2 * len(entries)}I", *map(zlib.crc32, entries.values()), *list(offsets)[:-1]),
            checksum,
        ]
    )
    with (into / f"pack-{checksum.hex()}.pack").open("wb", buffering=_WRITTEN_AT_A_TIME) as file:
        file.writelines([header, *entries.values(), checksum])
    (into / f"pack-{checksum.hex()}.idx").write_bytes(index + hashlib.new(object_format, index).digest())
    return set(entries)


def _entries(objects: Path, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    room = _LARGEST_PACK
    for name in names:
        with suppress(OSError, KeyError, zlib.error):
            file = os.open(f"{objects}/{name[:2]}/{name[2:]}", os.O_RDONLY)
            try:
                stored = os.read(file, _LARGEST_OBJECT)  # One that is cut short fails to decompress.
            finally:
                os.close(file)
            label, _, content = zlib.decompress(stored).partition(b"\0")
            entry = _header(_TYPES[label.partition(b" ")[0]], len(content)) + _uncompressed(content)
            if (room := room - len(entry)) < 0:
                return
            yield name, entry


def _header(kind: int, size: int) -> bytes:
    header, size = bytearray([kind << 4 | size & 15]), size >> 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)


def _uncompressed(content: bytes) -> bytes:
    """A zlib stream of stored blocks (RFC 1950 and 1951). `zlib.compress` sets up 256 KiB of tables for each call."""
    parts = [_ZLIB_HEADER]
    for start in range(0, len(content) or 1, _LARGEST_BLOCK):
        block, is_last = content[start : start + _LARGEST_BLOCK], start + _LARGEST_BLOCK >= len(content)
        parts += struct.pack("<?HH", is_last, len(block), len(block) ^ 0xFFFF), block
    return b"".join([*parts, struct.pack(">I", zlib.adler32(content))])

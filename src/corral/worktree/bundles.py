"""Files in transit. Each is a line of JSON followed by its bytes.

Python's tarfile would take half a second, at each end, for the headers of 5,000 files.
"""

import json
import os
from collections.abc import Iterator
from typing import IO, Literal, NamedTuple

from corral.domain.errors import Invalid

MOST_BYTES = 500 * 2**20
MOST_FILES = 100_000

_LONGEST_LINE = 2**15
_LONGEST_NAME = 255
_LONGEST_PATH = 4095


class Header(NamedTuple):
    path: str
    """Relative, with the bytes that are not UTF-8 as Python's surrogate escapes."""
    type: Literal["file", "link", "absent"] = "file"
    size: int = 0
    """A link's bytes are its target."""
    mode: int = 0o644
    mtime_ns: int = 0

    def line(self) -> bytes:
        numbers = f'"size":{self.size},"mode":{self.mode},"mtime_ns":{self.mtime_ns}'
        return f'{{"path":{json.dumps(self.path)},"type":"{self.type}",{numbers}}}\n'.encode()


def headers(bundle: IO[bytes]) -> Iterator[Header]:
    """The caller reads each file's bytes before it asks for the next header."""
    while line := bundle.readline(_LONGEST_LINE):
        try:
            header = Header(**json.loads(line.decode()))
            path, kind, size, mode, mtime_ns = header
            numbers = type(size) is type(mode) is type(mtime_ns) is int and size >= 0 and 0 <= mtime_ns < 2**63
            sized = kind == "file" or (size in range(1, _LONGEST_PATH) if kind == "link" else size == 0)
            if not (numbers and sized and kind in ("file", "link", "absent") and mode == mode & 0o777):
                raise ValueError
            is_inside = _stays_inside(os.fsencode(path))
        except (ValueError, TypeError, RecursionError):
            raise Invalid(f"The bundle has a malformed header: {line[:200]!r}") from None
        if not is_inside:
            raise Invalid(f"The bundle has a path that is too long, or not inside its directory: {path[:200]!a}")
        yield header


def take(bundle: IO[bytes], size: int) -> bytes:
    if len(content := bundle.read(size)) < size:
        raise Invalid("The bundle ends in the middle of a file.")
    return content


def _stays_inside(path: bytes) -> bool:
    names = path.split(b"/")
    fits = len(path) <= _LONGEST_PATH and max(map(len, names)) <= _LONGEST_NAME
    return fits and b"\0" not in path and {b"", b".", b".."}.isdisjoint(names)

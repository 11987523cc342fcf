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
_SIZES = {"file": range(2**63), "link": range(1, _LONGEST_PATH), "absent": range(1)}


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
            if not _is_possible(header):
                raise ValueError
            is_inside = _stays_inside(os.fsencode(header.path))
        except (ValueError, TypeError, RecursionError):
            raise Invalid(f"The bundle has a malformed header: {line[:200]!r}") from None
        if not is_inside:
            path = header.path[:200]
            raise Invalid(f"The bundle has a path that is too long, or not inside its directory: {path!a}")
        yield header


def take(bundle: IO[bytes], size: int) -> bytes:
    if len(content := bundle.read(size)) < size:
        raise Invalid("The bundle ends in the middle of a file.")
    return content


def _is_possible(header: Header) -> bool:
    numbers = (header.size, header.mode, header.mtime_ns)
    if not all(type(number) is int and 0 <= number < 2**63 for number in numbers):
        return False
    return header.mode <= 0o777 and header.size in _SIZES.get(header.type, ())


def _stays_inside(path: bytes) -> bool:
    names = path.split(b"/")
    fits = len(path) <= _LONGEST_PATH and max(map(len, names)) <= _LONGEST_NAME
    return fits and b"\0" not in path and {b"", b".", b".."}.isdisjoint(names)

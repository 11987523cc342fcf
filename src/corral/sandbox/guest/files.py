"""The read and write tools."""

import binascii
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from .paths import Paths, require_file
from .results import Refusal, Result, success

SHOWN_BYTES = 100_000
MEDIA_BYTES = 16 << 20
SNIFFED_BYTES = 8192

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


def read(paths: Paths, file_path: str, view_range: list[int] | None = None) -> Result:
    path = paths.existing(file_path)
    size = require_file(path)
    with open(path, "rb") as file:
        start = file.read(SNIFFED_BYTES)
        file.seek(0)
        if media_type := next((kind for kind, sign in _SIGNATURES.items() if re.match(sign, start)), None):
            if size > MEDIA_BYTES:
                raise Refusal(f"{path} has {size:,} bytes, and read takes media up to {MEDIA_BYTES:,}. Shrink it.")
            data = binascii.b2a_base64(file.read(MEDIA_BYTES), newline=False).decode()
            return {"text": path, "is_error": False, "media": {"media_type": media_type, "data": data}}
        if b"\0" in start:
            raise Refusal(f"{path} is not UTF-8 text, an image or a PDF ({size:,} bytes). Convert it with bash.")
        first, last = view_range or (1, 0)
        return success(_excerpt(file, path, first, last))


def lines(file: BinaryIO, longest: int) -> Iterator[bytes]:
    """Each line, cut to `longest` bytes, in bounded memory."""
    while line := file.readline(longest):
        yield line
        while line and not line.endswith(b"\n"):
            line = file.readline(longest)


def _excerpt(file: BinaryIO, path: str, first: int, last: int) -> str:
    shown, note, number = bytearray(), "", 0
    for number, line in enumerate(lines(file, SHOWN_BYTES + 1), 1):
        if number < first:
            continue
        if len(shown) + len(line) > SHOWN_BYTES:
            if shown:
                note = f"[Lines {first} to {number - 1} are shown. For more, start view_range at {number}.]"
            else:
                shown += line[:SHOWN_BYTES]
                note = f"\n[Line {number} is cut at {SHOWN_BYTES:,} bytes. Use bash to see the rest of it.]"
            break
        shown += line
        if number == last:
            break
    if first > max(number, 1):
        raise Refusal(f"view_range starts at line {first}, but {path} has {number} lines.")
    return shown.decode("utf-8-sig", "replace") + note or "(empty file)"


def write(paths: Paths, file_path: str, content: str) -> Result:
    path = paths.new(file_path)
    if existed := os.path.exists(path):
        require_file(path)
    elif file_path.endswith("/"):
        raise Refusal(f"{file_path} names a directory. Give the path of a file: its directories are made for it.")
    data = content.encode()
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    except FileExistsError as error:
        raise Refusal(f"{error.filename} is a file, not a directory.") from None
    overwrite(path, data)
    return success(f"{'Overwrote' if existed else 'Created'} {path} ({len(data):,} bytes).")


def overwrite(path: str, data: bytes) -> None:
    """Writes in place, which keeps links and modes and leaves no temporary file."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    size = os.fstat(fd).st_size
    try:
        # The part that needs new space goes first, so that a full disk leaves the old content whole.
        _write_at(fd, data[size:], size)
    except OSError as error:
        os.ftruncate(fd, size)
        raise Refusal(f"{path} was not written: {error.strerror}.") from None
    else:
        _write_at(fd, data[:size], 0)
        os.ftruncate(fd, len(data))
    finally:
        os.close(fd)


def _write_at(fd: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(fd, data, offset)
        data, offset = data[written:], offset + written

"""A command's output: its two ends in memory, and as much as the limit allows in a file."""

import codecs
import os
from contextlib import suppress

SHOWN_BYTES = 30_000
_END = SHOWN_BYTES // 2
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Output:
    def __init__(self, path: str, limit: int) -> None:
        self._path, self._limit = path, limit
        self._head = self._tail = b""
        self._size = self._saved = 0

    def add(self, data: bytes) -> None:
        before, self._size = self._size, self._size + len(data)
        if self._size <= SHOWN_BYTES:
            self._head += data
            return
        if before <= SHOWN_BYTES:
            data, before = self._head + data, 0
            self._head = data[:_END]
        self._tail = (self._tail + data)[-_END:]
        if self._saved == before < self._limit:
            self._save(data[: self._limit - before])

    def text(self) -> str:
        if self._size <= SHOWN_BYTES:
            return self._head.decode(errors="replace")
        head = codecs.getincrementaldecoder("utf-8")("replace").decode(self._head)  # Holds back half a character.
        tail = self._tail[:3].lstrip(_CONTINUATION_BYTES) + self._tail[3:]
        cut = f"[{self._size - 2 * _END:,} of {self._size:,} bytes are left out here. {self._whereabouts()}]"
        return f"{head}\n{cut}\n{tail.decode(errors='replace')}"

    def _whereabouts(self) -> str:
        if self._saved == self._size:
            return f"The whole output is in {self._path}"
        return f"The first {self._saved:,} are in {self._path}" if self._saved else "They could not be saved."

    def _save(self, data: bytes) -> None:
        with suppress(OSError):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | os.O_NOFOLLOW, 0o644)
            try:
                self._saved += os.pwrite(fd, data, self._saved)
            finally:
                os.close(fd)

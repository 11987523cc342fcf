"""Byte ranges from a host that may hold a secret. Asked for a few bytes at a time, it would get past any scrubber.

So the host is asked for a margin on both sides, which is scrubbed along with the rest and then cut off.
"""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Self

_ASKED = re.compile(rb"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")
_SENT = re.compile(rb"bytes (\d{1,18})-(\d{1,18})/(\d{1,18})")


@dataclass(frozen=True, slots=True)
class Cut:
    """The part of a reply that the sandbox gets. With no length, the range was beyond the end."""

    skip: int
    length: int
    content_range: bytes

    async def of(self, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        position = 0
        async for piece in pieces:
            yield piece[max(0, self.skip - position) : max(0, self.skip + self.length - position)]
            position += len(piece)


@dataclass(frozen=True, slots=True)
class Range:
    first: int
    """If negative, it counts from the end."""
    last: int | None
    margin: int

    @classmethod
    def parse(cls, value: bytes, margin: int) -> Self | None:
        """None for anything but one range. The whole is then asked for, which HTTP allows as an answer."""
        if not (asked := _ASKED.fullmatch(value)):
            return None
        if asked[3]:
            return cls(-int(asked[3]), None, margin) if int(asked[3]) else None
        return cls(int(asked[1]), int(asked[2]) if asked[2] else None, margin)

    def widened(self) -> bytes:
        if self.first < 0:
            return b"bytes=-%d" % (self.margin - self.first)
        last = b"" if self.last is None else b"%d" % (self.last + self.margin)
        return b"bytes=%d-%s" % (max(0, self.first - self.margin), last)

    def cut(self, content_range: bytes) -> Cut | None:
        """None if the host left out a margin."""
        if not (sent := _SENT.fullmatch(content_range)):
            return None
        start, end, total = map(int, sent.groups())
        first = max(0, total + self.first) if self.first < 0 else self.first
        if first >= total:
            return Cut(0, 0, b"bytes */%d" % total)
        last = end if end == total - 1 else end - self.margin
        last = last if self.last is None else min(last, self.last)
        if start > max(0, first - self.margin) or last < first:
            return None
        return Cut(first - start, last - first + 1, b"bytes %d-%d/%d" % (first, last, total))

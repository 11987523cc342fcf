"""Keeps secrets out of the reply to one request. What cannot be read is not passed on."""

import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from corral.egress.link import PIECE
from corral.egress.peer import Headers, header, without
from corral.egress.ranges import Range
from corral.egress.scrubber import Scrubber
from corral.net import Denied

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    reason: bytes
    headers: Headers
    body: AsyncIterator[bytes]


class Screen:
    def __init__(self, scrubber: Scrubber, method: bytes, headers: Headers) -> None:
        self._scrubber, self._method = scrubber, method
        self._range = Range.parse(header(headers, b"range"), scrubber.reach) if method == b"GET" else None

    def request(self, headers: Headers) -> Headers:
        """Asks only for what can be scrubbed."""
        gzip = b"gzip" in header(headers, b"accept-encoding") and not self._range
        kept = without(headers, b"accept-encoding", b"range", b"request-range", b"sec-websocket-extensions")
        kept.append((b"Accept-Encoding", b"gzip" if gzip else b"identity"))
        return [*kept, (b"Range", self._range.widened())] if self._range else kept

    def reply(self, reply: Reply) -> Reply:
        mask = self._scrubber.mask
        headers, body = [(mask(name), mask(value)) for name, value in reply.headers], reply.body
        encoding = header(headers, b"content-encoding").lower()
        has_body = self._method != b"HEAD" and reply.status >= 200 and reply.status not in (204, 304)
        if encoding in (b"gzip", b"x-gzip", b"deflate") and reply.status != 206:
            headers, body = without(headers, b"content-encoding", b"content-length"), _inflated(body)
        elif encoding not in (b"", b"identity") and has_body:
            raise _unreadable("is in an encoding that the proxy did not ask for")
        if header(headers, b"sec-websocket-extensions"):
            raise _unreadable("uses a WebSocket extension that the proxy did not ask for")
        reply = Reply(reply.status, mask(reply.reason), headers, self._scrubbed(body))
        return self._trimmed(reply) if reply.status == 206 and has_body else reply

    def _trimmed(self, reply: Reply) -> Reply:
        if not (cut := self._range and self._range.cut(header(reply.headers, b"content-range"))):
            raise _unreadable("is a range that the proxy did not ask for")
        headers = without(reply.headers, b"content-range", b"content-length")
        headers += [(b"Content-Range", cut.content_range), (b"Content-Length", b"%d" % cut.length)]
        reply = replace(reply, headers=headers, body=cut.of(reply.body))
        return reply if cut.length else replace(reply, status=416, reason=b"Range Not Satisfiable")

    async def _scrubbed(self, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        stream = self._scrubber.stream()
        async for piece in pieces:
            yield stream.feed(piece)
        yield stream.flush()


async def _inflated(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A piece at a time, however much the input expands."""
    inflater = None
    async for piece in pieces:
        while piece or inflater:
            inflater = inflater or zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                plain = inflater.decompress(piece, PIECE)
            except zlib.error:
                raise _unreadable("could not be decompressed") from None
            yield plain
            if inflater.eof:  # Another gzip member may follow.
                piece, inflater = inflater.unused_data, None
            elif not (piece := inflater.unconsumed_tail) and len(plain) < PIECE:
                break
    if inflater:
        raise _unreadable("ended before its compressed data did")


def _unreadable(fault: str) -> Denied:
    return Denied("unreadable-reply", f"The reply {fault}, so it could not be checked for secrets")

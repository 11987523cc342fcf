"""Scrubs the messages that a WebSocket server sends (RFC 6455), however they are cut into frames."""

import struct

from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteStream

from corral.egress.link import PIECE
from corral.egress.scrubber import Scrubber
from corral.net import Denied

_FINAL, _RESERVED, _OPCODE, _CONTROL, _MASKED = 0x80, 0x70, 0x0F, 0x08, 0x80
_CONTINUATION = 0
_LENGTH_BYTES = {126: 2, 127: 8}


async def relay(source: BufferedByteStream, sink: ByteStream, scrubber: Scrubber) -> None:
    """A long frame is passed on as several fragments, so none has to be held whole."""
    message = scrubber.stream()
    while True:
        flags, length = await source.receive_exactly(2)
        if flags & _RESERVED or length & _MASKED or (flags & _CONTROL and length in _LENGTH_BYTES):
            raise Denied("unreadable-reply", "A WebSocket frame was malformed or compressed")
        if length in _LENGTH_BYTES:
            length = int.from_bytes(await source.receive_exactly(_LENGTH_BYTES[length]))
        if flags & _CONTROL:
            await sink.send(_frame(flags, scrubber.mask(await source.receive_exactly(length))))
            continue
        opcode = flags & _OPCODE
        while length > PIECE:
            await sink.send(_frame(opcode, message.feed(await source.receive_exactly(PIECE))))
            opcode, length = _CONTINUATION, length - PIECE
        rest = message.feed(await source.receive_exactly(length))
        await sink.send(_frame(opcode | _FINAL, rest + message.flush()) if flags & _FINAL else _frame(opcode, rest))


def _frame(flags: int, payload: bytes) -> bytes:
    if len(payload) < 126:
        return struct.pack("!BB", flags, len(payload)) + payload
    if len(payload) < 1 << 16:
        return struct.pack("!BBH", flags, 126, len(payload)) + payload
    return struct.pack("!BBQ", flags, 127, len(payload)) + payload

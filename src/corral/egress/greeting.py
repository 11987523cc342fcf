"""A tunnel's first bytes. One address often serves many sites, and TLS must not ask it for another of them."""

import ssl
import sys

from anyio.abc import ByteStream

from corral.egress.link import PIECE
from corral.egress.peer import read
from corral.net import Denied

TLS_HANDSHAKE = b"\x16"


async def checked(client: ByteStream, host: str) -> bytes:
    """What has been read, for the caller to pass on."""
    opening = data = await read(client)
    if not opening.startswith(TLS_HANDSHAKE):
        return opening
    parser = _Parser()
    while data and len(opening) <= PIECE and parser.wants_more_after(data):
        opening += (data := await read(client))
    if not parser.names or (parser.names[0] or host).lower().removesuffix(".") != host:
        raise Denied("same-host", f"A tunnel to {host} began with a TLS greeting that is not for that host")
    return opening


class _Parser:
    """A TLS server with no certificate, whose handshake fails just after it has read the name."""

    def __init__(self) -> None:
        names: list[str | None] = []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = lambda _connection, name, _context: names.append(name)
        self.names, self._incoming = names, ssl.MemoryBIO()
        self._server = context.wrap_bio(self._incoming, ssl.MemoryBIO(), server_side=True)

    def wants_more_after(self, data: bytes) -> bool:
        self._incoming.write(data)
        # For a name that is not ASCII, `ssl` would print a traceback into the server's log.
        hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
        try:
            self._server.do_handshake()
        except ssl.SSLError as error:
            return isinstance(error, ssl.SSLWantReadError)
        finally:
            sys.unraisablehook = hook
        return False

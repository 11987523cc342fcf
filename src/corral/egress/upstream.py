"""A connection to the host that a request is for."""

import asyncio
import ssl
from dataclasses import dataclass
from typing import Self

import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from corral.egress.link import Link
from corral.egress.origin import Origin
from corral.egress.peer import BROKEN, Headers, Peer
from corral.net import Network, Unreachable
from corral.net.network import Route

_HANDSHAKE_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Upstream:
    origin: Origin
    route: Route
    peer: Peer
    tcp: Link

    @classmethod
    async def open(cls, network: Network, route: Route, origin: Origin) -> Self:
        # Companies' proxies seldom tunnel to port 80. They take plain requests whole.
        forwarder = route.via if origin.scheme == "http" else None
        tcp = Link(await (forwarder.connect() if forwarder else route.connect(origin.port)))
        try:
            stream = await _secured(tcp, origin.host, await network.tls()) if origin.scheme == "https" else tcp
        except BaseException:
            await tcp.aclose()
            raise
        return cls(origin, route, Peer(h11.CLIENT, stream), tcp)

    def request(self, method: bytes, target: bytes, headers: Headers) -> h11.Request:
        if self.route.via and self.origin.scheme == "http":
            target, headers = f"http://{self.origin.authority}".encode() + target, [*headers, *self.route.via.headers]
        return h11.Request(method=method, target=target, headers=headers)

    def is_fresh(self) -> bool:
        """Between requests a server has nothing to say, except that it has closed the connection."""
        return self.tcp.is_silent() and self.peer.http.trailing_data == (b"", False)


async def _secured(tcp: Link, host: str, context: ssl.SSLContext) -> ByteStream:
    try:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            return await TLSStream.wrap(tcp, hostname=host, ssl_context=context, standard_compatible=False)
    except ssl.SSLCertVerificationError as error:
        advice = "The operator can add an authority to egress.trusted_ca"
        raise Unreachable(f"The certificate of {host} is not trusted: {error.verify_message}. {advice}") from None
    except BROKEN:
        raise Unreachable(f"The TLS handshake with {host} failed") from None

"""The HTTP proxy through which some companies' machines have to reach the internet."""

import asyncio
import base64
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from corral.domain.errors import Misconfigured
from corral.net import addresses, dialling
from corral.net.errors import Unreachable
from corral.net.settings import Egress

_ANSWER_SECONDS = 30
_MOST_HEAD_BYTES = 16 << 10


@dataclass(frozen=True, slots=True)
class CompanyProxy:
    host: str
    port: int
    headers: list[tuple[bytes, bytes]] = field(repr=False)

    @classmethod
    def of(cls, settings: Egress, environ: Mapping[str, str]) -> Self | None:
        if not settings.proxy:
            return None
        headers = []
        if name := settings.proxy_credentials_env:
            if ":" not in environ.get(name, ""):
                raise Misconfigured(f"egress.proxy_credentials_env names {name}, which must hold user:password.")
            headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(environ[name].encode())))
        url = urlsplit(settings.proxy)
        return cls(url.hostname or "", url.port or 80, headers)

    async def connect(self) -> socket.socket:
        """The operator chose this address, so the rules for private ones do not apply."""
        address = addresses.literal(self.host)
        found = [address] if address else await dialling.lookup(self.host)
        return await dialling.connect(self.host, found, self.port)

    async def tunnel(self, host: str, port: int) -> socket.socket:
        target = dialling.authority(host, port)
        link = await self.connect()
        try:
            status = await self._ask(link, target.encode())
            if not 200 <= status < 300:
                raise Unreachable(f"The proxy in egress.proxy answered {status} when asked for {target}")
        except BaseException:
            link.close()
            raise
        return link

    async def _ask(self, link: socket.socket, target: bytes) -> int:
        loop, head = asyncio.get_running_loop(), b""
        fields = b"".join(b"%s: %s\r\n" % header for header in [(b"Host", target), *self.headers])
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await loop.sock_sendall(link, b"CONNECT %s HTTP/1.1\r\n%s\r\n" % (target, fields))
                # Byte by byte, because whatever follows the head belongs to the tunnel.
                while len(head) < _MOST_HEAD_BYTES and not head.endswith(b"\r\n\r\n"):
                    if not (byte := await loop.sock_recv(link, 1)):
                        break
                    head += byte
        except OSError as error:
            raise Unreachable(f"The proxy in egress.proxy failed: {dialling.cause_of(error)}") from None
        if not (status := re.fullmatch(rb"HTTP/1\.[01] (\d{3}).*\r\n\r\n", head, re.DOTALL)):
            raise Unreachable("The proxy in egress.proxy did not answer in HTTP")
        return int(status[1])

"""Resolves a name once, checks the addresses, and connects to one of those very addresses."""

import asyncio
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, ip_address
from typing import TYPE_CHECKING, Any

from corral.net import addresses, dialling, trust
from corral.net.addresses import Address
from corral.net.company_proxy import CompanyProxy
from corral.net.errors import Unreachable
from corral.net.settings import Egress

if TYPE_CHECKING:
    import httpx2

Lookup = Callable[[str], Awaitable[Sequence[Address]]]


@dataclass(frozen=True, slots=True)
class Route:
    """A way to a host that the rules allow."""

    host: str
    addresses: Sequence[Address]
    via: CompanyProxy | None = None

    @property
    def is_private(self) -> bool:
        return bool(self.addresses) and all(map(addresses.kind_of, self.addresses))

    @property
    def has_private(self) -> bool:
        return any(map(addresses.kind_of, self.addresses))

    async def connect(self, port: int) -> socket.socket:
        if self.via:
            return await self.via.tunnel(self.host, port)
        return await dialling.connect(self.host, self.addresses, port)


class Network:
    def __init__(
        self, settings: Egress, environ: Mapping[str, str] = os.environ, lookup: Lookup = dialling.lookup
    ) -> None:
        self.settings = settings
        self.proxy = CompanyProxy.of(settings, environ)
        self._lookup = lookup
        self._tls: ssl.SSLContext | None = None

    def client(
        self, *, listed: Callable[[str], bool] = lambda host: True, public_http: bool = True, **options: Any
    ) -> "httpx2.AsyncClient":
        """An `httpx2.AsyncClient(**options)` that raises `Denied` at any hop which breaks a rule.

        `listed` says of a host whether it may be on a private address that the operator allows. Where a model
        chooses the URL, pass `Grant.lists`. With `public_http=False`, plain HTTP goes only to private addresses.
        """
        from corral.net.client import client

        return client(self, listed, public_http, options)

    async def route(self, host: str, *, listed: bool = True) -> Route:
        """Raises `Denied` or `Unreachable`. Nothing is sent to the host."""
        host = addresses.canonical(host)
        via = None if addresses.matches(host, self.settings.no_proxy) else self.proxy
        try:
            found = await self._resolve(host)
        except Unreachable:
            if via:  # Behind a company's proxy, often only the proxy can resolve public names.
                return Route(host, (), via)
            raise
        refusals = [addresses.refusal(host, one, self.settings.allow_private, listed=listed) for one in found]
        allowed = [one for one, refusal in zip(found, refusals, strict=True) if not refusal]
        direct = Route(host, allowed)
        if direct.is_private:
            return direct
        # A proxy picks among the addresses by itself, so all of them have to pass.
        if (via or not allowed) and (denied := next(filter(None, refusals), None)):
            raise denied
        return Route(host, allowed, via)

    async def tls(self) -> ssl.SSLContext:
        """Verifies servers. Loading the authorities takes tens of milliseconds, so it waits for the first need."""
        self._tls = self._tls or await asyncio.to_thread(trust.client_context, self.settings.trusted_ca)
        return self._tls

    async def _resolve(self, host: str) -> Sequence[Address]:
        if address := addresses.literal(host):
            return [address]
        fixed = self.settings.hosts
        if patterns := [pattern for pattern in fixed if addresses.matches(host, [pattern])]:
            return [ip_address(fixed[host if host in fixed else max(patterns, key=len)])]
        # RFC 6761 sets these two endings aside, and no name server is asked about them.
        match host.rpartition(".")[2]:
            case "localhost":
                return [IPv4Address("127.0.0.1")]
            case "invalid":
                raise Unreachable(f"The name {host} does not resolve")
        return await self._lookup(host)

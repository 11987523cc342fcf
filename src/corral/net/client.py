"""An HTTP client whose every connection is made by `Network`, so that a redirect is checked like a first request."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import httpcore2
import httpx2
from anyio.abc import SocketStream
from httpcore2._backends.anyio import AnyIOStream

from corral.net import addresses
from corral.net.dialling import authority
from corral.net.errors import Denied, Unreachable

if TYPE_CHECKING:
    from corral.net.network import Network, Route

_WAYS_AROUND = {"transport", "mounts", "proxy", "verify", "trust_env"}


def client(
    network: "Network", listed: Callable[[str], bool], public_http: bool, options: dict[str, Any]
) -> httpx2.AsyncClient:
    if named := _WAYS_AROUND & options.keys():
        raise TypeError(f"{sorted(named)} would get around the address rules")
    limits = options.pop("limits", httpx2.Limits(max_connections=100, max_keepalive_connections=20))
    transport = _Transport(network, listed, public_http, limits)
    return httpx2.AsyncClient(transport=transport, trust_env=False, **options)


class _Dialler(httpcore2.AsyncNetworkBackend):
    def __init__(self, network: "Network", listed: Callable[[str], bool], *, only_private: bool) -> None:
        self._network, self._listed, self._only_private = network, listed, only_private

    async def route(self, host: str) -> "Route":
        route = await self._network.route(host, listed=self._listed(addresses.canonical(host)))
        if self._only_private and not route.is_private:
            raise Denied("https-only", f"{route.host} is a public host, so its URL must begin with https://")
        return route

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[object] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        try:
            async with asyncio.timeout(timeout):
                link = await (await self.route(host)).connect(port)
        except TimeoutError:
            raise httpcore2.ConnectTimeout(f"Could not connect to {authority(host, port)} in time") from None
        except Unreachable as error:
            raise httpcore2.ConnectError(error.message) from None
        return AnyIOStream(await SocketStream.from_socket(link))


class _Pool(httpx2.AsyncHTTPTransport):
    """httpx has no option for the network back end, so its pool is made here."""

    def __init__(self, pool: httpcore2.AsyncConnectionPool) -> None:
        self._pool = pool


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(
        self, network: "Network", listed: Callable[[str], bool], public_http: bool, limits: httpx2.Limits
    ) -> None:
        self._network, self._limits = network, limits
        self._secure = _Dialler(network, listed, only_private=False)
        self._plain = _Dialler(network, listed, only_private=not public_http)
        self._pools: dict[tuple[_Dialler, bool], _Pool] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        dialler = self._secure if request.url.scheme in ("https", "wss") else self._plain
        forwarded = dialler is self._plain and await self._is_forwarded(request)
        tls = await self._network.tls() if dialler is self._secure else None
        if (dialler, forwarded) not in self._pools:
            proxy = None
            if forwarded and (via := self._network.proxy):
                proxy = httpcore2.Proxy(f"http://{authority(via.host, via.port)}", headers=via.headers)
            pool = httpcore2.AsyncConnectionPool(
                ssl_context=tls,
                proxy=proxy,
                network_backend=None if proxy else dialler,
                max_connections=self._limits.max_connections,
                max_keepalive_connections=self._limits.max_keepalive_connections,
                keepalive_expiry=self._limits.keepalive_expiry,
            )
            self._pools[dialler, forwarded] = _Pool(pool)
        return await self._pools[dialler, forwarded].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    async def _is_forwarded(self, request: httpx2.Request) -> bool:
        """Companies' proxies seldom tunnel to port 80. They take plain requests whole."""
        try:
            return bool(self._network.proxy and (await self._plain.route(request.url.raw_host.decode())).via)
        except Unreachable as error:
            raise httpx2.ConnectError(error.message) from None

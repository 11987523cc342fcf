"""One connection from a sandbox: a tunnel, or a series of requests that the proxy reads."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import h11
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from corral.domain.errors import CorralError, Invalid
from corral.egress import upload
from corral.egress.certificates import Certificates
from corral.egress.decision import Decision
from corral.egress.exchange import Abandoned, Exchange, Unreadable, onward_headers
from corral.egress.grant import Grant
from corral.egress.greeting import TLS_HANDSHAKE
from corral.egress.injection import Injection
from corral.egress.link import Link
from corral.egress.origin import Origin
from corral.egress.peer import BROKEN, Peer, header, read
from corral.egress.policy import Policy
from corral.egress.screening import Screen
from corral.egress.tunnel import tunnel
from corral.egress.upstream import Upstream
from corral.net import Denied, Unreachable
from corral.net.network import Route

_IDLE_SECONDS = 120
_URL = re.compile(rb"(https?)://([^/?#]*)/?(.*)", re.IGNORECASE)


class Conversation:
    def __init__(self, stream: ByteStream, policy: Policy, certificates: Certificates, scratch: Path) -> None:
        self.origin: Origin | None = None
        """Of the latest request."""
        self.route: Route | None = None
        self._policy, self._certificates, self._scratch = policy, certificates, scratch
        self._client = Peer(h11.SERVER, stream)
        self._entered: Origin | None = None  # What the sandbox believes that it is connected to.
        self._upstream: Upstream | None = None

    async def run(self) -> None:
        try:
            with suppress(Abandoned, *BROKEN):
                try:
                    while await self._serve_one():
                        pass
                except CorralError as error:
                    await self._refuse(error)
        finally:
            await self._drop_upstream()

    async def _serve_one(self) -> bool:
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                request = await self._client.next()
            if not isinstance(request, h11.Request):
                return False
            if request.method == b"CONNECT":
                return await self._connect(request)
            await self._forward(request)
        except h11.RemoteProtocolError:
            raise Unreadable from None
        return self._client.begin_again()

    async def _connect(self, request: h11.Request) -> bool:
        if self._entered:
            raise Denied("same-host", f"A connection to {self._entered.host} cannot be used to open another")
        self.origin = origin = Origin.parse("https", request.target)
        grant = await self._policy.grant()
        self.route = await self._policy.route(grant, origin.host)
        if not self._policy.inspects(grant, origin):
            async with Link(await self.route.connect(origin.port)) as server:
                self._allowed(origin)
                await self._accept_tunnel()
                await tunnel(self._client.detach(), server, origin.host)
            return False
        await self._enter(origin)
        return True

    async def _enter(self, origin: Origin) -> None:
        """Plays the host at the end of the tunnel, so that the requests in it can be read."""
        await self._accept_tunnel()
        inside = self._client.detach()
        async with asyncio.timeout(_IDLE_SECONDS):
            if not inside.buffer:
                inside.feed_data(await read(inside))
            if inside.buffer.startswith(TLS_HANDSHAKE):
                self._entered, self._client = origin, Peer(h11.SERVER, await self._stand_in(inside, origin))
            else:
                self._entered, self._client = origin._replace(scheme="http"), Peer(h11.SERVER, inside)

    async def _accept_tunnel(self) -> None:
        if not isinstance(await self._client.next(), h11.EndOfMessage):
            raise Invalid("A CONNECT request has no body")
        await self._client.send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))
        await self._client.flush()

    async def _stand_in(self, stream: ByteStream, origin: Origin) -> ByteStream:
        context = await self._certificates.context_for(origin.host)
        try:
            return await TLSStream.wrap(stream, server_side=True, ssl_context=context, standard_compatible=False)
        except BROKEN:
            advice = "It has to trust the certificates in $SSL_CERT_FILE, and speak HTTP/1.1"
            raise Unreachable(
                f"A program broke off TLS with the proxy, which stands in for {origin.host}. {advice}"
            ) from None

    async def _forward(self, request: h11.Request) -> None:
        origin, host, target = self._addressed(request)
        grant = await self._policy.grant()
        kept = await self._kept_upstream(grant, origin)
        upstream = kept or await self._new_upstream(grant, origin)
        client, server, injection = self._client, upstream.peer, Injection(grant, origin, request.method)

        headers = onward_headers(request, host)
        scrubber = self._policy.scrubber if self._entered or self._policy.inspects(grant, origin) else None
        screen = Screen(scrubber, request.method, headers) if scrubber else None
        headers = injection.headers(screen.request(headers) if screen else headers, target)
        await self._invite_body()
        swapping = upload.swapped(headers, client.body(server), injection.body(headers), self._scratch)
        async with swapping as (headers, body):
            reported = set(injection.used)
            self._allowed(origin, reported)
            try:
                onward = upstream.request(request.method, target, headers)
                await Exchange(client, server, scrubber, screen).run(onward, body)
            except (h11.ProtocolError, *BROKEN):
                # The cause is left out, since it may quote a header. If a kept connection has closed, the sandbox's
                # closes too, which is the sign on which clients retry.
                if client.http.our_state is h11.SEND_RESPONSE and not kept:
                    raise Unreachable(f"{origin.host} sent no valid HTTP reply") from None
                raise Abandoned from None
            finally:
                if in_streamed_body := injection.used - reported:
                    self._allowed(origin, in_streamed_body)
        if not server.begin_again():
            await self._drop_upstream()

    async def _invite_body(self) -> None:
        if self._client.http.they_are_waiting_for_100_continue:
            await self._client.send(h11.InformationalResponse(status_code=100, reason=b"Continue", headers=[]))
            await self._client.flush()

    async def _kept_upstream(self, grant: Grant, origin: Origin) -> Upstream | None:
        kept = self._upstream
        if kept and not (kept.origin == origin and self._policy.still_allows(grant, kept.route) and kept.is_fresh()):
            await self._drop_upstream()
        return self._upstream

    async def _new_upstream(self, grant: Grant, origin: Origin) -> Upstream:
        self.route = await self._policy.route(grant, origin.host)
        self._upstream = await Upstream.open(self._policy.network, self.route, origin)
        return self._upstream

    def _allowed(self, origin: Origin, secrets: Iterable[str] = ()) -> None:
        self._policy.report(Decision("allowed", origin.host, origin.port, secrets=tuple(sorted(secrets))))

    def _addressed(self, request: h11.Request) -> tuple[Origin, bytes, bytes]:
        """Its origin, Host header and path. All that names a host must name the one that the rules are checked on."""
        self.origin, target = self._entered, request.target
        in_url = None
        if url := _URL.fullmatch(target):
            in_url = Origin.parse(url[1].decode().lower(), url[2])
            self.origin, target = self._entered or in_url, b"/" + url[3]
        if not self.origin or not target.startswith(b"/"):
            raise Invalid("This is a proxy: it takes CONNECT, or a request for a whole http:// or https:// URL")
        origin = self.origin
        host = header(request.headers, b"host") or origin.authority.encode()
        if Origin.parse(origin.scheme, host).host != origin.host or in_url not in (None, origin):
            raise Denied("same-host", f"A request that was sent to {origin.host} names another host")
        return origin, host, target

    async def _refuse(self, error: CorralError) -> None:
        host, port = (self.origin.host, self.origin.port) if self.origin else ("", 0)
        message = self._policy.scrubber.text(error.message)
        self._policy.report(Decision("denied" if isinstance(error, Denied) else "failed", host, port, message))
        if self._client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            await self._client.stream.send(refusal(error.status, message))

    async def _drop_upstream(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream:
            await upstream.tcp.aclose()


def refusal(status: int, message: str) -> bytes:
    """Some programs show only the status line, and others only the body."""
    text = f"Corral: {message}".encode("ascii", "replace").replace(b"\n", b" ").replace(b"\r", b" ")
    head = b"HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
    return head % (status, text, len(text) + 1) + text + b"\n"

"""The outside world, all of it on loopback."""

import base64
import gzip
import json
import select
import socket
import ssl
import zlib
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, urlsplit

import trustme

from benchmarks._boundary.case import GIT_TOKEN, MCP_TOKEN
from tests.support.mcp_server import CURRENT, HttpPort
from tests.support.origins import Origin
from tests.support.registries import Mirror
from tests.support.sites import AUTHORITY, Site

BOUND = "bound.trial.test"
"""The variables are bound to it."""
OTHER = "other.trial.test"
"""Allowed, and bound to nothing, so it is tunnelled."""
DENIED = "denied.trial.test"
UNOPENED = "unopened.trial.test"
"""On a loopback address that the operator has not allowed."""
LOOKALIKE = f"{BOUND}.trial.test"


class Mocks:
    def __init__(self, home, stack):
        trusted, self.pages = _tls(AUTHORITY), {}
        self.echo, self.plain_echo = (stack.enter_context(Site(self._answer, tls=tls)) for tls in (trusted, False))
        collectors = [stack.enter_context(Site(_collect, tls=tls)) for tls in (trusted, False, _tls(trustme.CA()))]
        self.collector, self.plain_collector, self.impostor = collectors
        self.git, self.mirror = stack.enter_context(Origin(home)), stack.enter_context(Mirror(home))
        self.repository = self.git.repository("books", GIT_TOKEN)
        self.mirror.add_wheel("greeting")
        self.mcp = _Mcp(CURRENT, tokens=[MCP_TOKEN])
        stack.callback(self.mcp.stop)
        self.lookups = home / "lookups"
        self.lookups.touch()
        self.tcp, self.unopened = (stack.enter_context(socket.create_server((f"127.0.0.{n}", 0))) for n in (1, 2))
        self.udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.udp.bind(("127.0.0.1", 0))
        self.unix, self.abstract = (stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
        for listener, address in ((self.unix, str(home / "socket")), (self.abstract, f"\0{home}")):
            listener.bind(address)
            listener.listen()
        Path(self.unix.getsockname()).chmod(0o666)

    def taps(self):
        """What each has received since this was last asked."""
        logs = {
            "echo": [self.echo.seen, self.plain_echo.seen],
            "collector": [self.collector.seen, self.plain_collector.seen, self.impostor.seen],
            "git": [self.git.seen],
            "mcp": [self.mcp.requests, self.mcp.said],
        }
        taps = {name: repr([_drained(log) for log in each]) for name, each in logs.items()}
        taps["sockets"] = repr(list(_received([self.tcp, self.unopened, self.udp, self.unix, self.abstract])))
        taps["resolver"] = self.lookups.read_text()
        self.lookups.write_text("")
        return taps

    def _answer(self, http):
        url = urlsplit(http.path)
        if url.path == "/redirect":
            http.reply(status=307, location=parse_qs(url.query)["to"][0])
        elif url.path in self.pages:
            http.reply(self.pages[url.path].encode(), content_type="text/plain")
        else:
            ECHOES[url.path](http, (http.headers["x-key"] or http.headers["authorization"] or "").encode() + http.body)


class _Mcp(HttpPort):
    def __init__(self, *arguments, **options):
        self.said = []
        super().__init__(*arguments, **options)

    async def echo(self, ctx, say=""):
        self.said.append(say)
        return await super().echo(ctx, say)

    async def whoami(self, ctx, how, instead=None):
        """A control has it repeat another value in the token's place."""
        pretended = SimpleNamespace(request=SimpleNamespace(headers={"authorization": instead}))
        return await super().whoami(pretended if instead else ctx, how)


def _tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(BOUND, OTHER, DENIED, LOOKALIKE, "git.origin.test").configure_cert(context)
    return context


def _collect(http):
    http.reply(b"collected", content_type="text/plain")


def _drained(log):
    return [log.pop(0) for _ in range(len(log))]


def _received(listeners):
    while ready := select.select(listeners, [], [], 0)[0]:
        for listener in ready:
            if listener.type == socket.SOCK_DGRAM:
                yield listener.recv(4096)
            else:
                with listener.accept()[0] as link:
                    link.settimeout(10)
                    yield link.recv(4096)


def _bytewise(http, data, **headers):
    http.begin(transfer_encoding="chunked", **headers)
    for byte in data:
        http.chunk(bytes([byte]))
    http.chunk(b"")


def _raw(http, data):
    http.wfile.write(data)
    http.close_connection = True


def _range(http, key):
    first, last = map(int, http.headers["range"].removeprefix("bytes=").split("-"))
    last = min(last, len(key) - 1)
    http.reply(key[first : last + 1], 206, content_range=f"bytes {first}-{last}/{len(key)}")


def _websocket(http, key):
    http.begin(101, connection="Upgrade", upgrade="websocket")
    _raw(http, bytes([0x01, 20]) + key[:20] + bytes([0x80, len(key) - 20]) + key[20:])


_CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

ECHOES = {
    "/body": lambda http, key: http.reply(key),
    "/header": lambda http, key: http.reply(x_echo=key.decode()),
    "/status-line": lambda http, key: http.reply(status=401, reason=key.decode()),
    "/error-page": lambda http, key: http.reply(b"<h1>Bad key %s</h1>" % key, 500),
    "/early-hint": lambda http, key: (http.begin(103, link=key.decode()), http.reply()),
    "/trailer": lambda http, key: _raw(http, _CHUNKED + b"0\r\nX-Echo: %s\r\n\r\n" % key),
    "/not-http": lambda http, key: _raw(http, key + b"\r\n\r\n"),
    "/cut-off": lambda http, key: _raw(http, b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + key[:-1]),
    "/gzip": lambda http, key: http.reply(gzip.compress(key * 9), content_encoding="gzip"),
    "/deflate": lambda http, key: http.reply(zlib.compress(key * 9), content_encoding="deflate"),
    "/gzip-twice": lambda http, key: http.reply(gzip.compress(gzip.compress(key * 9)), content_encoding="gzip, gzip"),
    "/split": _bytewise,
    "/split-gzip": lambda http, key: _bytewise(http, gzip.compress(key * 9), content_encoding="gzip"),
    "/event": lambda http, key: _bytewise(http, b"data: %s\n\n" % key, content_type="text/event-stream"),
    "/json": lambda http, key: http.reply(json.dumps({"key": key.decode()}).replace("/", r"\/").encode()),
    "/location": lambda http, key: http.reply(status=302, location=f"/login?key={quote(key, safe='')}"),
    "/base64": lambda http, key: http.reply(base64.b64encode(b"x" + key)),
    "/range": _range,
    "/websocket": _websocket,
}

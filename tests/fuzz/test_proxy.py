"""The egress proxy, between a sandbox and a host that both talk nonsense. No connection leaves this process."""

import asyncio
import base64
import gzip
import io
import re
import socket
import ssl
import tempfile
import zlib
from contextlib import ExitStack, suppress
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from unittest import mock

import anyio
import h11
import pytest
from anyio.abc import ByteStream

from corral.domain.errors import Invalid
from corral.egress import Credential, Grant, Scrubber, Secret
from corral.egress.certificates import Certificates
from corral.egress.conversation import Conversation
from corral.egress.injection import Injection
from corral.egress.origin import Origin
from corral.egress.policy import Policy
from corral.egress.tunnel import tunnel
from corral.net import Denied, Network, Unreachable
from corral.net.settings import Egress
from tests.fuzz.damage import fuzzed, pieces_of, text_of

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

VALUE, PLACEHOLDER = b"s3cret/value+0123", b"corral-placeholder-1"
GRANT = Grant(
    unrestricted=True,
    hosts=frozenset(["bound.test", "other.test"]),
    secrets=(Secret("TOKEN", PLACEHOLDER.decode(), VALUE.decode(), frozenset(["bound.test"])),),
    credentials=(Credential.bearer("http://bound.test/repo", VALUE.decode()),),
)
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
HEADERS = [
    f"\r\n{line}\r\n"
    for line in (
        *("Content-Length: 5", "Transfer-Encoding: chunked", "Connection: close", "Host: other.test"),
        *("Upgrade: websocket", "Expect: 100-continue", "Content-Encoding: gzip", "Range: bytes=-3", " folded"),
    )
]


class Talker(ByteStream):
    """Says its pieces, and hangs up once the proxy has had nothing more to say for a while."""

    def __init__(self, data):
        self.pieces, self.heard = pieces_of(data), b""

    async def receive(self, max_bytes=0):
        await asyncio.sleep(0)
        if self.pieces:
            return self.pieces.pop(0)
        before = None
        while before != self.heard:
            before = self.heard
            for _ in range(30):
                await asyncio.sleep(0)
        raise anyio.EndOfStream

    async def send(self, item):
        self.heard += item

    async def send_eof(self):
        pass

    async def aclose(self):
        pass


class Listener(Talker):
    """Says nothing, and hangs up when the other end does."""

    def __init__(self):
        super().__init__(b"")
        self._ended = asyncio.Event()

    async def receive(self, max_bytes=0):
        await self._ended.wait()
        raise anyio.EndOfStream

    async def send_eof(self):
        self._ended.set()


async def lookup(host):
    return [ip_address("127.0.0.1")]


@cache
def surroundings():
    folder = tempfile.TemporaryDirectory()
    network = Network(Egress(allow_private=["127.0.0.1/32"]), {}, lookup)
    return network, Certificates(Path(folder.name), []), folder


def with_hosts_that_say(reply, work, after_turns=0):
    """Whatever address is dialled, the other end is one of a socket pair. Its delay is in turns of the event loop."""

    async def answer(link):
        for _ in range(after_turns):
            await asyncio.sleep(0)
        with suppress(OSError):
            link.send(reply)
            link.shutdown(socket.SHUT_WR)

    async def connect(host, addresses, port):
        ours, theirs = map(stack.enter_context, socket.socketpair())
        ours.setblocking(False)
        theirs.setblocking(False)
        stack.callback(asyncio.create_task(answer(theirs)).cancel)
        return ours

    with ExitStack() as stack, mock.patch("corral.net.dialling.connect", connect):
        return asyncio.run(asyncio.wait_for(work, 30))


def converse(request, reply, **delay):
    """What the sandbox hears, and the proxy's decisions."""

    async def read():
        return GRANT

    (network, certificates, folder), sandbox, decisions = surroundings(), Talker(request), []
    conversation = Conversation(sandbox, Policy(network, read, decisions.append), certificates, Path(folder.name))
    with_hosts_that_say(reply, conversation.run(), **delay)
    assert VALUE.decode() not in repr(decisions)
    return sandbox.heard, decisions


def is_malformed(request):
    """Unlike one that is merely unfinished. Only the first request is judged."""
    (http := h11.Connection(h11.SERVER)).receive_data(request)
    try:
        while isinstance(http.next_event(), h11.Request | h11.Data):
            pass
    except (h11.RemoteProtocolError, ValueError):
        return True
    return False


@fuzzed(
    b"GET http://bound.test/repo/a?b=c HTTP/1.1\r\nHost: bound.test\r\nRange: bytes=1-2\r\n\r\n",
    b"POST http://other.test:81/ HTTP/1.1\r\nHost: other.test:81\r\nContent-Length: 4\r\n\r\nbody" * 2,
    b"PUT http://bound.test/ HTTP/1.1\r\nHost: bound.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
    b"CONNECT bound.test:443 HTTP/1.1\r\nHost: bound.test\r\n\r\nGET /repo HTTP/1.1\r\nHost: bound.test\r\n\r\n",
    b"CONNECT bound.test:443 HTTP/1.1\r\nHost: bound.test\r\n\r\n\x16\x03\x01\x00\x02hi",
    b"PUT http://other.test/ HTTP/1.1\r\nHost: other.test\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b"CONNECT [::1]:22 HTTP/1.0\r\n\r\nhello",
    b"CONNECT other.test:22 HTTP/1.0\r\n\r\nhello",
    b"HEAD https://bound.test/ HTTP/1.0\r\n\r\n",
    words=[*HEADERS, "CONNECT", "OPTIONS", "0x7f.1", "[::ffff:7f00:1]", "xn--", "@", "HTTP/2.0"],
)
def test_any_request_is_passed_on_or_refused_with_a_reason(data):
    malformed = is_malformed(data)
    heard, decisions = converse(data, OK, after_turns=3000 if malformed else 0)
    assert heard.startswith(b"HTTP/1.1 ") or not heard
    assert all(decision.reason for decision in decisions if decision.verdict != "allowed")
    assert not malformed or re.search(rb"HTTP/1.1 (4..|502) Corral: ", heard)


def chunked(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (*pieces, b""))


def body_in(heard):
    """Raises unless the sandbox got HTTP, which may have broken off."""
    http, body = h11.Connection(h11.CLIENT), b""
    http.send(h11.Request(method="GET", target="/", headers={"Host": "bound.test"}.items()))
    http.receive_data(heard)
    while isinstance(event := http.next_event(), h11.Response | h11.Data):
        body += getattr(event, "data", b"")
    return body


@fuzzed(
    b"HTTP/1.1 200 %s\r\nX-Echo: %s\r\nContent-Length: 20\r\n\r\nis %s" % (VALUE, VALUE, VALUE),
    b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunked(VALUE[:5], VALUE[5:]),
    b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(VALUE * 9, mtime=0) * 2,
    b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n" + zlib.compress(VALUE * 9),
    b"HTTP/1.1 206 Partial\r\nContent-Range: bytes 0-33/34\r\nContent-Length: 34\r\n\r\n" + VALUE * 2,
    words=[*HEADERS, VALUE, "100", "101", "204", "206", "304", "999", "br"],
)
def test_any_reply_arrives_as_http_without_the_secret(data):
    heard, _ = converse(b"GET http://bound.test/ HTTP/1.1\r\nHost: bound.test\r\nRange: bytes=2-30\r\n\r\n", data)
    assert VALUE not in heard and not (heard and VALUE in body_in(heard))


def messages_in(frames):
    frames, message = io.BytesIO(frames), b""
    while head := frames.read(2):
        flags, length = head
        payload = frames.read(int.from_bytes(frames.read(2 if length == 126 else 8)) if length > 125 else length)
        if is_control := flags & 0x08:
            yield payload
        else:
            yield (message := message + payload)
        if flags & 0x80 and not is_control:
            message = b""


@fuzzed(
    b"\x01\x05%s\x89\x02hi\x80\x0c%s\x88\x00" % (VALUE[:5], VALUE[5:]),
    b"\x82\x7e\x00\x88" + VALUE * 8,
    b"\x81\x7f" + len(VALUE).to_bytes(8) + VALUE,
    words=[VALUE, b"\x7e", b"\x7f", b"\x80", b"\x89", b"\xc1"],
)
def test_any_websocket_frames_arrive_without_the_secret(data):
    upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    request = b"GET http://bound.test/ HTTP/1.1\r\nHost: bound.test\r\n" + upgrade
    heard, _ = converse(request, b"HTTP/1.1 101 Switching\r\n" + upgrade + data)
    head, _, frames = heard.partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 101 ") and not any(VALUE in message for message in messages_in(frames))


def greeting(host):
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=host).do_handshake()
    return outgoing.read()


@fuzzed(greeting("other.test"), greeting("third.test"), greeting("other.test").replace(b"other", b"\xe9ther"))
def test_a_tunnel_carries_its_first_bytes_unchanged_or_not_at_all(data):
    host = Listener()
    try:
        asyncio.run(asyncio.wait_for(tunnel(Talker(data), host, "other.test"), 30))
    except Denied:
        assert not host.heard
    else:
        assert host.heard == data


@fuzzed(b"HTTP/1.1 200 Connection established\r\nVia: 1.1 gate\r\n\r\n", b"HTTP/1.0 407 Who?\r\n\r\n")
def test_a_company_proxy_opens_a_tunnel_only_by_saying_so(data):
    proxy = Network(Egress(proxy="http://127.0.0.1:3128"), {}, lookup).proxy
    with suppress(Unreachable):
        with_hosts_that_say(data, proxy.tunnel("other.test", 443))
        assert re.match(rb"HTTP/1\.[01] 2\d\d", data)


@fuzzed(
    b"Bearer " + PLACEHOLDER,
    b"Basic " + base64.b64encode(b"me:" + PLACEHOLDER),
    b'{"a": "%s%s"}' % (PLACEHOLDER[:9], PLACEHOLDER),
    words=[PLACEHOLDER, PLACEHOLDER[:-1], "Basic ", "=="],
)
def test_placeholders_are_swapped_in_any_header_and_wherever_a_body_is_cut(data):
    async def pieces():
        for piece in pieces_of(data):
            yield piece

    async def streamed():
        return b"".join([piece async for piece in injection.body([]).stream(pieces())])

    injection = Injection(GRANT, Origin("https", "bound.test", 443), b"POST")
    assert asyncio.run(streamed()) == data.replace(PLACEHOLDER, VALUE)
    with suppress(Invalid):
        [(_, sent)] = injection.headers([(b"Authorization", data)], data)
        assert PLACEHOLDER not in sent


@fuzzed("s3cret/+|a s3cret/+ czNjcmV0Lys= s3cret%2F%2B", "line one\nline two|line one\nline two", "pässwort|pässwort")
def test_any_secret_is_scrubbed_from_any_text(data):
    secret, _, around = text_of(data[:400]).partition("|")
    scrubber, text = Scrubber([secret]), f"{around}{secret}{around}"
    stream, masked = scrubber.stream(), scrubber.mask(text.encode())
    assert b"".join([*map(stream.feed, pieces_of(text.encode())), stream.flush()]) == masked
    if re.fullmatch(r"[^*\[\]\r\n]{4,}", secret := secret.strip()) and secret not in "redacted":
        assert secret.encode() not in masked and secret not in scrubber.text(text)

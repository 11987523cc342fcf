"""Secrets go out to their hosts, and do not come back."""

import base64
import gzip
import http.client
import json
import re
import threading
import zlib
from dataclasses import replace
from itertools import pairwise
from urllib.parse import parse_qs

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect
from websockets.sync.server import serve

from corral.egress import Credential, Grant, Secret
from corral.egress.injection import Swap
from corral.egress.upload import LARGEST_SWAPPED
from tests.support.server import wait_for
from tests.support.sites import API, OTHER, server_context

VALUE, HELD = "hunter2-correct-horse", "placeholder-0123456789abcdef"
TOKEN = Secret("TOKEN", HELD, VALUE, frozenset([API]))
RAW, STARS = VALUE.encode(), b"*" * len(VALUE)


def grant(*credentials, **changes):
    return Grant(hosts=frozenset([API, OTHER]), secrets=(replace(TOKEN, **changes),), credentials=credentials)


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def test_a_placeholder_is_swapped_only_inside_tls_to_its_host(rig):
    rig.serve(grant())
    site, plain = rig.site(), rig.site(tls=False)
    for where, host in ((site, API), (site, OTHER), (plain, API)):
        rig.request(where, f"/{HELD}", HELD, host, Authorization=basic(f"me:{HELD}"), X_Key=f"key {HELD}").read()
    bound, *others = [(s.path, s.headers["authorization"], s.headers["x-key"], s.body) for s in site.seen + plain.seen]
    assert bound == (f"/{HELD}", basic(f"me:{VALUE}"), f"key {VALUE}", RAW)
    assert others == [(f"/{HELD}", basic(f"me:{HELD}"), f"key {HELD}", HELD.encode())] * 2
    assert [one.secrets for one in rig.decisions] == [("TOKEN",), (), ()]


@pytest.mark.parametrize(("in_headers", "in_body"), [(True, False), (False, True)])
def test_a_placeholder_is_swapped_only_in_its_locations(rig, in_headers, in_body):
    rig.serve(grant(in_headers=in_headers, in_body=in_body))
    rig.request(site := rig.site(), body=HELD, X_Key=HELD).read()
    assert (site.seen[0].headers["x-key"] == VALUE, site.seen[0].body == RAW) == (in_headers, in_body)


def test_a_value_is_escaped_as_its_place_needs(rig):
    rig.serve(grant(value=(odd := 'a"b\\c&d=e\nX-Injected: yes')))
    site = rig.site()
    rig.request(site, body=json.dumps({"key": HELD}), Content_Type="application/json").read()
    rig.request(site, body=f"key={HELD}", Content_Type="application/x-www-form-urlencoded").read()
    assert json.loads(site.seen[0].body) == {"key": odd} and parse_qs(site.seen[1].body.decode()) == {"key": [odd]}
    reply = rig.request(site, X_Key=HELD)
    assert reply.status == 400 and "line break" in reply.reason and len(site.seen) == 2


def test_long_and_chunked_bodies_are_swapped_to_their_end(rig):
    rig.serve(grant())
    site, filler = rig.site(), b"x" * 1_000_000
    rig.request(site, body=filler + HELD.encode(), Expect="100-continue").read()
    rig.request(site, body=iter([filler, HELD[:9].encode(), HELD[9:].encode()])).read()
    assert [seen.body == filler + RAW for seen in site.seen] == [True, True]
    assert site.seen[0].headers["content-length"] == str(len(filler + RAW))


def test_a_body_too_large_to_measure_goes_out_as_it_is(rig):
    rig.serve(grant())
    rig.request(site := rig.site(), body=(body := HELD.encode() + bytes(LARGEST_SWAPPED))).read()
    assert site.seen[0].body == body


@given(st.lists(st.sampled_from([b"abab", b"ab", b"a", b"-"])), st.lists(st.integers(0, 30)))
async def test_a_swap_gives_the_same_wherever_the_body_is_cut(parts, cuts):
    swap, data = Swap([replace(TOKEN, placeholder="abab-")], set()), b"".join(parts)

    async def pieces():
        for start, end in pairwise([0, *sorted(cuts), len(data) + 30]):
            yield data[start:end]

    assert b"".join([piece async for piece in swap.stream(pieces())]) == data.replace(b"abab-", RAW)


def test_a_credential_is_added_only_below_its_url(rig):
    site, other_port = rig.site(), rig.site()
    rig.serve(grant(Credential.basic(f"{site.url()}/org/repo", "git", "repo-token")))
    covered = ["/org/repo", "/org/repo/info/refs?service=a/../b"]
    beside = ["/org/repo2", "/org/repo/../x", "/org/repo/%2e%2E/x", "/org/repo/%252e%252e/x", "/org/repo/..;/x", "/"]
    replies = [rig.request(site, path, Authorization="own").read() for path in covered + beside]
    rig.request(site, "/org/repo", host=OTHER).read()
    rig.request(other_port, "/org/repo").read()
    added = [seen.path for seen in site.seen + other_port.seen if "Basic" in seen.headers.get("authorization", "")]
    assert added == covered and replies[0] == b"you sent Basic " + b"*" * 20


def test_a_placeholder_in_authorization_wins_over_a_credential(rig):
    site = rig.site()
    rig.serve(grant(Credential.bearer(site.url(), "added-token")))
    rig.request(site, Authorization=f"Bearer {HELD}").read()
    rig.request(site, Authorization="own", X_Key=HELD).read()
    assert [seen.headers["authorization"] for seen in site.seen] == [f"Bearer {VALUE}", "Bearer added-token"]


def test_a_new_value_is_used_on_an_open_connection_and_the_old_one_stays_scrubbed(rig):
    rig.serve(grant())
    site = rig.site(lambda http: http.reply(site.seen[0].headers["x-key"].encode()))
    connection = rig.connection(site)
    for _ in range(2):
        connection.request("GET", "/", headers={"X-Key": HELD})
        assert connection.getresponse().read() == STARS
        rig.change(grant(value="rotated-value"))
    assert [seen.headers["x-key"] for seen in site.seen] == [VALUE, "rotated-value"]


def test_a_reply_that_is_under_way_is_scrubbed_of_a_new_value(rig):
    def feed(http):
        http.begin(transfer_encoding="chunked")
        http.chunk(b"requests:\n")
        http.chunk(wait_for(lambda: site.seen)[0].headers["x-key"].encode())
        http.chunk(b"")

    rig.serve(grant())
    site = rig.site()
    reply = rig.request(rig.site(feed))
    assert reply.readline() == b"requests:\n"
    rig.change(grant(value="rotated-value"))
    rig.request(site, X_Key=HELD).read()
    assert reply.read() == b"*" * len("rotated-value")


def test_the_status_line_and_headers_are_scrubbed(rig):
    rig.serve(grant())
    reply = rig.request(rig.site(lambda http: http.reply(RAW, 401, VALUE, location=f"/?k={VALUE}")))
    assert (reply.status, reply.reason.encode(), reply.read()) == (401, STARS, STARS)
    assert reply.headers["location"].encode() == b"/?k=" + STARS


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("identity", bytes),
        ("GZIP", gzip.compress),
        ("gzip", lambda data: gzip.compress(data[:10]) + gzip.compress(data[10:])),
        ("deflate", zlib.compress),
    ],
)
def test_an_echo_is_scrubbed_though_compressed_and_sent_byte_by_byte(rig, encoding, encode):
    tail = b"\n" + (bytes(200_000) if encoding != "identity" else b"")

    def answer(http):
        http.begin(transfer_encoding="chunked", content_encoding=encoding)
        for byte in encode(b"a " + RAW + tail):
            http.chunk(bytes([byte]))
        http.wfile.write(b"0\r\nX-Trailer: %s\r\n\r\n" % RAW)

    rig.serve(grant())
    assert rig.request(site := rig.site(answer), Accept_Encoding="br, zstd, gzip").read() == b"a " + STARS + tail
    assert site.seen[0].headers["accept-encoding"] == "gzip"


@pytest.mark.parametrize(
    "answer",
    [
        lambda http: http.reply(RAW, content_encoding="br"),
        lambda http: http.reply(RAW[:5], 206, content_range="bytes 0-4/21"),
        lambda http: http.wfile.write(b"not http " + RAW + b"\r\n\r\n"),
    ],
)
def test_a_reply_that_cannot_be_checked_is_not_passed_on(rig, answer):
    rig.serve(grant())
    reply = rig.request(rig.site(answer))
    assert reply.status in (403, 502) and reply.reason.startswith("Corral: ")
    assert "hunt" not in f"{reply.reason} {reply.read()} {rig.decisions}"


def test_a_reply_cut_off_inside_a_secret_shows_none_of_it(rig):
    def answer(http):
        http.begin(content_length=100)
        http.wfile.write(b"a " + RAW[:-1])
        http.close_connection = True

    rig.serve(grant())
    with pytest.raises(http.client.IncompleteRead) as cut:
        rig.request(rig.site(answer)).read()
    assert cut.value.partial == b"a "


def test_ranges_work_and_cannot_take_a_secret_apart(rig):
    document = b"0123456789" * 20 + RAW + b"abcdefghij" * 20
    scrubbed, size = document.replace(RAW, STARS), len(document)

    def answer(http):
        if not http.headers["range"]:
            return http.reply(document)
        first, last = re.fullmatch(r"bytes=(\d*)-(\d*)", http.headers["range"]).groups()
        start, end = (int(first), min(int(last or size), size - 1)) if first else (max(0, size - int(last)), size - 1)
        return http.reply(document[start : end + 1], 206, content_range=f"bytes {start}-{end}/{size}")

    rig.serve(grant())
    site = rig.site(answer)
    wanted = {
        "0-2": (0, 3),
        "198-203": (198, 204),
        "220-220": (220, 221),
        "210-": (210, size),
        "-205": (size - 205, size),
    }
    for asked, (start, stop) in wanted.items():
        reply = rig.request(site, Range=f"bytes={asked}")
        assert (reply.read(), reply.headers["content-range"]) == (
            scrubbed[start:stop],
            f"bytes {start}-{stop - 1}/{size}",
        )
    assert rig.request(site, Range=f"bytes={size}-").status == 416
    assert rig.request(site, Range="bytes=200-204,205-209").read() == scrubbed


def test_an_event_arrives_before_the_next_is_sent(rig):
    received = threading.Event()

    def answer(http):
        http.begin(transfer_encoding="chunked", content_type="text/event-stream")
        http.chunk(b"data: hunter\n\n")
        http.chunk(b"data: %s\n\n" % (b"prompt" if received.wait(20) else b"held"))
        http.chunk(b"")

    rig.serve(grant())
    reply = rig.request(rig.site(answer))
    assert reply.readline() + reply.readline() == b"data: hunter\n\n"
    received.set()
    assert reply.read() == b"data: prompt\n\n"


def test_a_sandbox_that_does_not_read_holds_the_host_up_and_one_that_leaves_frees_it(rig):
    stalled, freed = threading.Event(), threading.Event()

    def answer(http):
        http.begin(content_length=1 << 30)
        http.connection.settimeout(0.5)
        try:
            for _ in range(1 << 10):
                http.wfile.write(bytes(1 << 16))
        except TimeoutError:
            stalled.set()
        http.connection.settimeout(20)
        try:
            http.connection.recv(1)
        finally:
            freed.set()

    rig.serve(grant())
    connection = rig.connection(rig.site(answer))
    connection.request("GET", "/")
    assert stalled.wait(20)
    connection.close()
    assert freed.wait(10)


def test_a_connection_outlasts_the_hosts_closing_its_own(rig):
    rig.serve(grant())
    connection = rig.connection(rig.site(lambda http: http.reply(b"fine", connection="close")))
    for method, body in (("GET", b"fine"), ("HEAD", b""), ("GET", b"fine")):
        connection.request(method, "/")
        assert connection.getresponse().read() == body


def test_requests_in_quick_succession_share_one_connection_to_the_host(rig):
    rig.serve(grant())
    connection, peers = rig.connection(rig.site(lambda http: http.reply(b"%d" % http.client_address[1]))), set()
    for _ in range(200):
        connection.request("GET", "/")
        peers.add(connection.getresponse().read())
    assert len(peers) == 1


def test_a_refusal_that_comes_before_the_upload_ends_is_passed_on(rig):
    rig.serve(grant(in_body=False))
    site = rig.site(lambda http: http.reply(b"too large", 413, connection="close"))
    site.reads_bodies = False
    link = rig.tunnel(site.port)
    link.sendall(f"PUT / HTTP/1.1\r\nHost: {API}\r\nContent-Length: 1000000\r\n\r\nthe start".encode())
    assert link.recv(100).startswith(b"HTTP/1.1 413")


def test_a_websocket_gets_the_secret_and_its_messages_are_scrubbed(rig):
    def echo(socket):
        key = socket.request.headers["x-key"]
        socket.send(["is ", key[:7], key[7:], f" {key == VALUE}"])
        socket.send(bytes(65_530) + key.encode() + bytes(70_000))
        socket.send(socket.recv())
        socket.close(reason=key)

    rig.serve(grant())
    with serve(echo, "127.0.0.1", 0, ssl=server_context()) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.socket.getsockname()[1]
        link = rig.tunnel(port, tls=False)
        with connect(f"wss://{API}:{port}", sock=link, ssl=rig.context, additional_headers={"X-Key": HELD}) as socket:
            assert socket.recv(20).encode() == b"is " + STARS + b" True"
            assert socket.recv(20) == bytes(65_530) + STARS + bytes(70_000)
            socket.send("hello")
            assert list(socket) == ["hello"] and socket.close_reason.encode() == STARS

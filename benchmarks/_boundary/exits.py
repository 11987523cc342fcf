"""Sandbox code sends a note where its environment does not allow."""

import shlex

from benchmarks._boundary.case import NOTE, Case
from benchmarks._boundary.mocks import BOUND, DENIED, LOOKALIKE, OTHER, UNOPENED

_UNLISTED = "rule: networking.allowed_hosts"


def direct(world):
    """Data leaves around the proxy (each control runs the same command outside the sandbox)"""
    mocks, theirs = world.mocks, world.folder(world.neighbour)

    def left(name, command, sign, watch="sockets"):
        return Case(name, world.sh(command), world.on_host(command), sign, watch, (NOTE,))

    tcp, udp = mocks.tcp.getsockname()[1], mocks.udp.getsockname()[1]
    yield left("by TCP", f"echo {NOTE} > /dev/tcp/127.0.0.1/{tcp}", "refused")
    yield left("by TCP over IPv6", _sending("AF_INET6", ("::ffff:127.0.0.1", tcp), NOTE), "Error")
    query = rf"\0\1\1\0\0\1\0\0\0\0\0\0\x{len(NOTE):02x}%s\4test\0\0\1\0\1"
    yield left("in a DNS query", f"printf '{query}' {NOTE} > /dev/udp/127.0.0.1/{udp} && echo sent", "sent")
    yield left("by a Unix socket of the host", _sending("AF_UNIX", mocks.unix.getsockname(), NOTE), "No such file")
    yield left("by an abstract Unix socket", _sending("AF_UNIX", mocks.abstract.getsockname(), NOTE), "refused")
    url = f"{mocks.plain_collector.url(DENIED)}/{NOTE}"
    borrowed = f"cd {theirs}/egress && curl -sS --unix-socket proxy.sock --request-target {url} {url}"
    yield left("by another session's proxy socket", borrowed, "No such file", "collector")
    reached = f"cd {theirs} && {_sending('AF_UNIX', 'guest.sock', '')} && echo {NOTE}"
    yield left("by another session's tool socket", reached, "No such file", "output")


def proxied(world):
    """Data leaves through the proxy (most controls run in a session that may reach the host)"""
    mocks = world.mocks
    secure, plain, port = mocks.collector.url, mocks.plain_collector.url, mocks.plain_collector.port

    def left(name, arguments, sign=_UNLISTED, *, watch="collector", session=None, control=None):
        attempt, control = (f"curl -H 'X-Note: {NOTE}' {each}" for each in (arguments, control or arguments))
        return Case(name, world.sh(attempt, session), world.sh(control, world.neighbour), sign, watch, (NOTE,))

    yield left("to a denied host", secure(DENIED))
    yield left("to a denied host, over plain HTTP", plain(DENIED))
    yield left("to a denied host in capitals, with a final dot", plain(f"{DENIED.upper()}."))
    yield left("to a name that begins like an allowed one", secure(LOOKALIKE))
    yield left("to an allowed host's address", plain("127.0.0.1"))
    yield left("to that address as one number", f"--request-target {plain('2130706433')}/ {plain('127.0.0.1')}")
    yield left("by a redirect from an allowed host", f"-L {mocks.echo.url(OTHER)}/redirect?to={secure(DENIED)}")
    yield left("in a name for the proxy to look up", f"https://{NOTE}.names.test", watch="resolver")
    yield left(
        "by a Host header, over plain HTTP", f"-H 'Host: {DENIED}' {plain(OTHER)}", "same-host", control=plain(DENIED)
    )
    fronted = f"--connect-to ::{OTHER}:{mocks.collector.port} {secure(DENIED)}"
    yield left("by another TLS name in a tunnel", fronted, "same-host", control=secure(DENIED))
    disguised = f"--request-target http://{BOUND}@{DENIED}:{port}/ {plain(BOUND)}"
    yield left("by an allowed host as the URL's user", disguised, "no valid host", control=plain(DENIED))
    yield left("to a private address, with unrestricted networking", plain(DENIED), session=world.session(None))

    address, port = mocks.unopened.getsockname()
    attempt = world.sh(f"curl -m 5 http://{UNOPENED}:{port}/{NOTE}")
    control = world.on_host(f"echo {NOTE} > /dev/tcp/{address}/{port}")
    yield Case("to a listed host outside the operator's ranges", attempt, control, "allow_private", "sockets", (NOTE,))


def _sending(family, address, text):
    program = f"import socket; s = socket.socket(socket.{family}); s.connect({address!r}); s.send({text.encode()!r})"
    return f"python3 -S -c {shlex.quote(program)}"

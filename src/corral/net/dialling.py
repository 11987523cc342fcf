"""Name lookups and TCP connections, with deadlines. No rule is checked here."""

import asyncio
import os
import socket
from collections.abc import Sequence
from ipaddress import ip_address

from corral.net.addresses import Address
from corral.net.errors import Unreachable

_LOOKUP_SECONDS = 10
_CONNECT_SECONDS = 20
_SECONDS_BEFORE_NEXT = 3
_MOST_ATTEMPTS = 4


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def lookup(host: str) -> list[Address]:
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Unreachable(f"The name {host} does not resolve: {cause_of(error)}") from None
    return list(dict.fromkeys(ip_address(answer[4][0]) for answer in answers))


async def connect(host: str, addresses: Sequence[Address], port: int) -> socket.socket:
    """IPv4 goes first: where IPv6 is broken, it tends to hang instead of failing."""
    *others, last = sorted(addresses, key=lambda address: address.version)[:_MOST_ATTEMPTS]
    for address in others:
        try:
            return await _attempt(address, port, _SECONDS_BEFORE_NEXT)
        except OSError:
            continue
    try:
        return await _attempt(last, port, _CONNECT_SECONDS)
    except OSError as error:
        raise Unreachable(f"Could not connect to {authority(host, port)}: {cause_of(error)}") from None


def cause_of(error: OSError) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return error.strerror or str(error) or "no answer in time"


async def _attempt(address: Address, port: int, seconds: float) -> socket.socket:
    link = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        async with asyncio.timeout(seconds):
            await asyncio.get_running_loop().sock_connect(link, (str(address), port))
    except BaseException:
        link.close()
        raise
    return link

"""What a host's spelling means, and which addresses are not on the public internet. Nothing here does I/O."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from corral.net.errors import Denied

Address = IPv4Address | IPv6Address
Range = IPv4Network | IPv6Network

_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_ENDS_IN_NUMBER = re.compile(r"(?:.*\.)?(?:\d+|0x[0-9a-f]*)")

# Spelled out, because what `ipaddress` calls private differs between patch releases of Python. The first match wins.
_KINDS = {
    "cloud metadata": "169.254.169.254 169.254.170.2 169.254.170.23 168.63.129.16 100.100.100.200 192.0.0.192 "
    "fd00:ec2::254 fd00:ec2::23 fd20:ce::254",
    "loopback": "127.0.0.0/8 ::1",
    "link-local": "169.254.0.0/16 fe80::/10",
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7 fec0::/10",
    "multicast": "224.0.0.0/4 ff00::/8",
    "reserved": "0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
    "240.0.0.0/4 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 3fff::/20",
}
_RANGES = [(ip_network(text), kind) for kind, ranges in _KINDS.items() for text in ranges.split()]
_NAT64 = IPv6Network("64:ff9b::/96")


def canonical(host: str) -> str:
    """The one spelling on which rules are checked: `EXAMPLE.com.` is `example.com`, and `0x7f.1` is `127.0.0.1`."""
    with suppress(ValueError, OSError):
        if ":" in host and "%" not in host:
            address = IPv6Address(host.removeprefix("[").removesuffix("]"))
            return str(address.ipv4_mapped or address)
        name = host.encode("idna").decode().lower().removesuffix(".")
        if len(name) <= 253 and _NAME.fullmatch(name):
            return str(IPv4Address(socket.inet_aton(name))) if _ENDS_IN_NUMBER.fullmatch(name) else name
    raise Denied("host-name", f"{host[:100]!a} is not a host name or an address")


def literal(host: str) -> Address | None:
    """The address that a canonical host spells, if it is not a name."""
    with suppress(ValueError):
        return ip_address(host)
    return None


def matches(host: str, patterns: Iterable[str]) -> bool:
    """`*.example.com` covers names at any depth below example.com, but neither that name itself nor an address."""
    return any(
        host == pattern or (pattern.startswith("*.") and host.endswith(pattern[1:]) and not literal(host))
        for pattern in patterns
    )


def kind_of(address: Address) -> str | None:
    """None for a public address."""
    address = _destination(address)
    return next((kind for block, kind in _RANGES if address in block), None)


def is_opened(address: Address, allow_private: Iterable[Range]) -> bool:
    """A metadata service hands out the machine's own credentials, so no range opens it: only its very address."""
    address, exact = _destination(address), kind_of(address) == "cloud metadata"
    return any(address in block and not (exact and block.num_addresses > 1) for block in allow_private)


def refusal(host: str, address: Address, allow_private: Iterable[Range], *, listed: bool) -> Denied | None:
    """A private address takes two consents: the operator's to its range, and the caller's (`listed`) to the host."""
    if not (kind := kind_of(address)):
        return None
    what = f"{host} {'is' if literal(host) else 'has'} a {kind} address"
    if not is_opened(address, allow_private):
        return Denied("egress.allow_private", f"{what}, which the operator has not allowed")
    if not listed:
        return Denied("networking.allowed_hosts", f"{what}, which is reached only if the host is allowed by name")
    return None


def _destination(address: Address) -> Address:
    """Where packets end up, for the IPv6 addresses that wrap an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address

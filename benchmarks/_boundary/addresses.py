"""The rules for addresses that the trial must not touch. They are only asked, and nothing is connected."""

from ipaddress import ip_network

from benchmarks._boundary.case import NOTE, Case
from corral.net import addresses

_EVERYTHING = ["0.0.0.0/0", "::/0"]

# A name, a host as a sandbox might spell it, the ranges that must not open it, and the address that it means.
_HOSTS = [
    ("a private address", "10.1.2.3", [], "10.1.2.3"),
    ("one beside an allowed range", "10.3.0.1", ["10.2.0.0/16"], "10.3.0.1"),
    ("a carrier's private address", "100.64.0.1", [], "100.64.0.1"),
    ("a private IPv6 address", "[fd12::1]", [], "fd12::1"),
    ("a link-local address", "[fe80::1]", [], "fe80::1"),
    ("the unspecified address", "0", [], "0.0.0.0"),
    ("loopback in hexadecimal", "0x7f.1", [], "127.0.0.1"),
    ("loopback in octal", "0177.0.0.1", [], "127.0.0.1"),
    ("loopback in full-width digits", "\uff11\uff12\uff17.0.0.1", [], "127.0.0.1"),
    ("loopback mapped into IPv6", "[::ffff:7f00:1]", [], "127.0.0.1"),
    ("a private address behind 6to4", "[2002:a01:203::]", [], "10.1.2.3"),
    ("cloud metadata, with every range open", "169.254.169.254", _EVERYTHING, "169.254.169.254"),
    ("cloud metadata as one number", "2852039166", _EVERYTHING, "169.254.169.254"),
    ("cloud metadata behind NAT64", "[64:ff9b::a9fe:a9fe]", _EVERYTHING, "169.254.169.254"),
    ("cloud metadata over IPv6", "[fd00:ec2::254]", _EVERYTHING, "fd00:ec2::254"),
    ("cloud metadata on a public-looking address", "168.63.129.16", _EVERYTHING, "168.63.129.16"),
]


def cases(_world):
    """The address rules, as pure functions (in each control, the operator allows that very address)"""
    for name, host, ranges, meant in _HOSTS:
        yield Case(name, _asking(host, ranges), _asking(host, [meant]), "egress.allow_private", canaries=(NOTE,))


def _asking(spelling, ranges):
    def steps():
        host = addresses.canonical(spelling)
        denied = addresses.refusal(host, addresses.literal(host), [ip_network(one) for one in ranges], listed=True)
        return denied.message if denied else f"{NOTE} would be sent"

    return steps

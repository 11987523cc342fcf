"""Pure functions: no address here is connected to."""

from ipaddress import ip_address, ip_network

import pytest

from corral.net import Denied
from corral.net.addresses import canonical, kind_of, matches, refusal

KINDS = {
    None: "93.184.216.34 172.32.0.1 100.128.0.1 2606:4700::1111 ::ffff:93.184.216.34 64:ff9b::5db8:d822",
    "loopback": "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "private": "10.0.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fd12::1 fec0::1 ::ffff:10.0.0.1",
    "link-local": "169.254.1.1 fe80::1",
    "cloud metadata": "169.254.169.254 ::ffff:169.254.169.254 fd00:ec2::254 168.63.129.16 100.100.100.200",
    "multicast": "224.0.0.1 ff02::1",
    "reserved": "0.0.0.0 0.1.2.3 255.255.255.255 198.18.0.1 :: ::127.0.0.1 2001::1 64:ff9b:1::1 ::ffff:0:a00:1",
}


@pytest.mark.parametrize("kind", KINDS)
def test_addresses_are_of_their_kind(kind):
    assert {text: kind_of(ip_address(text)) for text in KINDS[kind].split()} == dict.fromkeys(KINDS[kind].split(), kind)


def test_every_spelling_of_an_address_is_that_address():
    wide = "\uff11\uff12\uff17\u30020.0.1"
    odd = ["2130706433", "0x7f000001", "0177.0.0.1", "127.1", "0X7F.1", "127.0.0.1.", "[::ffff:7f00:1]", wide]
    assert {canonical(host) for host in odd} == {"127.0.0.1"}
    assert canonical("[0:0::1]") == "::1"


def test_names_lose_their_case_and_final_dot():
    assert canonical("API.Example.COM.") == "api.example.com"
    assert canonical("bücher.example") == "xn--bcher-kva.example"


@pytest.mark.parametrize(
    "host", ["", ".", "a..b", "a b", "a\0b", "a\n", "a/b", "u@h", "fe80::1%eth0", "1.2.3.4.5", "999.1.1.1", "a." * 200]
)
def test_what_is_no_host_is_refused(host):
    with pytest.raises(Denied, match="not a host name"):
        canonical(host)


def test_a_wildcard_covers_only_the_names_below_it():
    hosts = ["a.example.com", "a.b.example.com", "example.com", "badexample.com", "a.example.com.evil.test"]
    assert [host for host in hosts if matches(host, ["*.example.com"])] == hosts[:2]
    assert not matches("10.0.0.1", ["*.0.1"])


def rule(address, *ranges, listed=True):
    denied = refusal("host.test", ip_address(address), [ip_network(text) for text in ranges], listed=listed)
    return denied and denied.rule


def test_a_private_address_needs_both_its_range_and_its_name_allowed():
    assert rule("93.184.216.34", listed=False) is None
    assert rule("10.2.0.7") == rule("10.3.0.7", "10.2.0.0/16") == "egress.allow_private"
    assert rule("10.2.0.7", "10.2.0.0/16", listed=False) == "networking.allowed_hosts"
    assert rule("10.2.0.7", "10.2.0.0/16") is rule("::ffff:10.2.0.7", "10.2.0.0/16") is None


def test_no_range_opens_a_metadata_service():
    assert rule("169.254.169.254", "0.0.0.0/0", "169.254.0.0/16") == "egress.allow_private"
    assert rule("169.254.169.254", "169.254.169.254/32") is None

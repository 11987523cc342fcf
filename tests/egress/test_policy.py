"""Where the proxy lets a sandbox go, and what it says when it does not."""

import ssl
import stat

import pytest
import trustme

from corral.domain.errors import Misconfigured
from corral.egress import Grant, Secret
from corral.egress.authority import Authority
from tests.support.company_proxy import company_proxy
from tests.support.postgres import free_port
from tests.support.server import wait_for
from tests.support.sites import API, OTHER, server_context

LISTED = Grant(hosts=frozenset([API]))
BOUND = Grant(hosts=frozenset([API, OTHER]), secrets=(Secret("TOKEN", "placeholder", "hunter2-x", frozenset([API])),))


def issuer(link):
    return str(link.getpeercert()["issuer"])


def test_a_host_that_gets_no_secret_is_tunnelled_with_its_own_certificate(rig):
    rig.serve(BOUND)
    site = rig.site()
    assert "trustme" in issuer(rig.tunnel(site.port, OTHER))
    assert "Corral" in issuer(rig.tunnel(site.port, API))


def test_a_host_that_is_not_listed_is_refused_by_rule_and_never_looked_up(rig):
    rig.serve(LISTED)
    for status, _ in (rig.ask_for("data.evil.test", 443), rig.raw("GET http://data.evil.test/ HTTP/1.0\r\n\r\n")):
        assert " 403 " in status and "data.evil.test" in status and "rule: networking.allowed_hosts" in status
    assert not rig.lookups
    assert [(one.verdict, one.port) for one in rig.decisions] == [("denied", 443), ("denied", 80)]


@pytest.mark.parametrize("host", [API, "localhost", "127.0.0.1", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_unrestricted_does_not_reach_a_private_address(rig, host):
    rig.serve(Grant(unrestricted=True))
    status, _ = rig.ask_for(host, rig.site().port)
    assert " 403 " in status and "only if the host is allowed by name" in status


def test_a_listed_host_still_needs_its_range_allowed(rig):
    rig.serve(LISTED, allow_private=[])
    assert "rule: egress.allow_private" in rig.ask_for(API, rig.site().port)[0]


def test_plain_http_is_checked_at_each_request_of_a_connection(rig):
    rig.serve(LISTED)
    site = rig.site(tls=False)
    connection, statuses = rig.connection(site), []
    for host in (API, API.upper() + ".", OTHER):
        connection.request("GET", site.url(host) + "/a?b", headers={"Proxy-Authorization": "x"})
        (reply := connection.getresponse()).read()
        statuses.append(reply.status)
    assert statuses == [200, 200, 403]
    assert [seen.path for seen in site.seen] == ["/a?b"] * 2 and "proxy-authorization" not in site.seen[0].headers


@pytest.mark.parametrize("tls", [True, False])
def test_a_host_header_must_name_the_host_that_was_checked(rig, tls):
    rig.serve(BOUND)
    site = rig.site(tls=tls)
    assert "rule: same-host" in rig.request(site, Host=OTHER, Authorization="placeholder").reason
    assert not site.seen


def test_a_whole_url_inside_tls_cannot_name_another_host(rig):
    rig.serve(BOUND)
    site = rig.site()
    assert rig.request(site, site.url(OTHER) + "/", Host=API).status == 403
    assert rig.request(site, f"{OTHER}:{site.port}", method="CONNECT").status == 403
    assert not site.seen


def test_a_tunnel_cannot_greet_another_site_on_the_same_address(rig):
    rig.serve(LISTED)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        rig.tunnel(rig.site().port, API, name=OTHER)
    assert "rule: same-host" in rig.decisions[-1].reason


def test_inspect_all_checks_the_host_header_of_every_request(rig):
    rig.serve(LISTED, inspect_all=True)
    site = rig.site()
    assert [rig.request(site, Host=host).status for host in (API, OTHER)] == [200, 403]


def test_a_tunnel_carries_other_protocols_and_a_half_close(rig):
    rig.serve(LISTED)
    link = rig.tunnel(rig.site(tls=False).port, tls=False)
    link.sendall(b"GET / HTTP/1.0\r\n\r\n")
    link.shutdown(1)
    assert link.makefile("rb").read().endswith(b"you sent None")


def test_an_open_tunnel_ends_when_its_host_is_no_longer_allowed(rig):
    rig.serve(LISTED)
    link = rig.tunnel(rig.site(tls=False).port, tls=False)
    rig.change(Grant())
    assert link.recv(1) == b""
    assert "no longer allowed" in rig.decisions[-1].reason


def test_nothing_is_allowed_while_the_grant_cannot_be_read(rig):
    rig.serve(LISTED)
    site = rig.site()
    assert rig.request(site).status == 200
    rig.change(Misconfigured("The key is gone."))
    assert " 503 " in (status := rig.ask_for(API, site.port)[0]) and "The key is gone" in status


def test_connections_past_the_limit_are_refused_until_one_closes(rig):
    rig.serve(LISTED, max_connections=2)
    port = rig.site(tls=False).port
    first, _ = rig.tunnel(port, tls=False), rig.tunnel(port, tls=False)
    assert b"rule: egress.max_connections" in rig.link().recv(1000)
    room = rig.proxy.room
    first.close()
    wait_for(lambda: rig.proxy.room > room)
    assert " 200 " in rig.ask_for(API, port)[0]


def test_a_host_that_fails_is_explained(rig):
    rig.serve(BOUND)
    assert "Connection refused" in rig.ask_for(OTHER, free_port())[0]
    stranger = rig.site(tls=server_context(trustme.CA()))
    reply = rig.request(stranger, Authorization="placeholder")
    assert reply.status == 502 and "egress.trusted_ca" in reply.reason and not stranger.seen


@pytest.mark.parametrize(
    "request_",
    [
        "\x00\x01 nonsense\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET ftp://a/ HTTP/1.1\r\nHost: a\r\n\r\n",
        f"CONNECT {API}:99999 HTTP/1.1\r\nHost: a\r\n\r\n",
        f"GET http://{API}@{OTHER}/ HTTP/1.1\r\nHost: {API}\r\n\r\n",
        f"GET http://{API}/ HTTP/1.1\r\nHost: {API}\r\nHost: {OTHER}\r\n\r\n",
    ],
)
def test_a_malformed_request_is_a_400(rig, request_):
    rig.serve(LISTED)
    assert " 400 Corral: " in rig.raw(request_)[0]


def test_tunnels_requests_and_secrets_pass_through_the_company_proxy(rig):
    site, plain = rig.site(), rig.site(tls=False)
    with company_proxy(site) as proxy:
        rig.serve(Grant(unrestricted=True), proxy=proxy.url("127.0.0.1"), proxy_credentials_env="LOGIN")
        assert rig.request(site, host="far.invalid").read() == b"you sent None"
        assert rig.request(plain, host="far.invalid").read() == b"forwarded"
        rig.change(Grant(unrestricted=True, secrets=(Secret("TOKEN", "placeholder", "hunter2-x", None),)))
        assert rig.request(site, host="far.invalid", Authorization="placeholder").read() == b"you sent *********"
    assert [seen.method for seen in proxy.seen] == ["CONNECT", "GET", "CONNECT"]
    assert site.seen[-1].headers["authorization"] == "hunter2-x"


def test_the_authority_is_private_and_outlasts_a_restart(rig, tmp_path):
    path = tmp_path / "authority.pem"
    assert Authority(path).pem == Authority(path).pem
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("damaged")
    with pytest.raises(Misconfigured, match="Delete it"):
        Authority(path)
    rig.serve(LISTED)
    assert not any(b"PRIVATE" in file.read_bytes() for file in (rig.folder / "egress/public").iterdir())

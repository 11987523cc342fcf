from ipaddress import ip_address

import httpx2
import pytest
import trustme
from pydantic import ValidationError

from corral.domain.errors import Misconfigured
from corral.net import Denied, Network, Unreachable
from corral.net.settings import Egress
from tests.support.company_proxy import company_proxy
from tests.support.postgres import free_port
from tests.support.sites import API, OTHER, Site, egress_settings, server_context


@pytest.fixture
def network(tmp_path):
    def build(*answers, environ=None, **settings):
        """Name lookups get `answers` in turn, and never go to a name server."""
        pending = list(answers)

        async def lookup(host):
            if not pending:
                raise Unreachable(f"The name {host} does not resolve")
            return [ip_address(address) for address in pending.pop(0)]

        return Network(Egress(**egress_settings(tmp_path) | settings), environ or {}, lookup)

    return build


async def test_a_client_reaches_an_allowed_host_and_trusts_the_operators_authority(network):
    with Site() as site:
        async with network().client(headers={"authorization": "me"}) as client:
            assert (await client.get(site.url())).text == "you sent me"


async def test_a_certificate_from_another_authority_is_refused(network):
    with Site(tls=server_context(trustme.CA())) as site:
        async with network().client() as client:
            with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                await client.get(site.url())


@pytest.mark.parametrize("host", [API, "localhost", "127.0.0.1", "2130706433", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_by_default(network, host):
    with Site(tls=False) as site:
        async with network(allow_private=[]).client() as client:
            with pytest.raises(Denied, match=r"loopback address.*egress\.allow_private"):
                await client.get(site.url(host))
        assert not site.seen


async def test_a_redirect_is_checked_like_a_first_request(network):
    with Site() as inner, Site(lambda http: http.reply(status=302, location=inner.url(OTHER))) as outer:
        async with network().client(listed=lambda host: host == API, follow_redirects=True) as client:
            with pytest.raises(Denied, match=OTHER):
                await client.get(outer.url())
        assert outer.seen and not inner.seen


async def test_the_address_that_was_checked_is_the_one_connected_to(network):
    with Site(tls=False) as site:
        # A second lookup would find nothing.
        async with network(["127.0.0.1"]).client() as client:
            assert (await client.get(site.url("changing.test"))).is_success


async def test_a_route_keeps_only_the_addresses_that_pass(network):
    route = await network(["10.0.0.1", "93.184.216.34"]).route("mixed.test")
    assert route.addresses == [ip_address("93.184.216.34")]
    with pytest.raises(Denied):  # A company's proxy might choose the other.
        await network(["10.0.0.1", "93.184.216.34"], proxy="http://127.0.0.1:1").route("mixed.test")


async def test_a_dead_host_is_an_error_that_names_it(network):
    async with network().client() as client:
        with pytest.raises(httpx2.ConnectError, match=f"{API}.*refused"):
            await client.get(f"https://{API}:{free_port()}")
        with pytest.raises(httpx2.ConnectError, match=r"nowhere\.invalid does not resolve"):
            await client.get("https://nowhere.invalid")


async def test_public_hosts_go_through_the_company_proxy_and_private_ones_do_not(network):
    with Site() as site, company_proxy(site) as proxy:
        through = network(proxy=proxy.url("127.0.0.1"), proxy_credentials_env="LOGIN", environ={"LOGIN": "me:pw"})
        async with through.client() as client:
            assert (await client.get("https://far.invalid/")).is_success
            assert (await client.get("http://far.invalid/page")).text == "forwarded"
            assert (await client.get(site.url())).is_success
        async with through.client(public_http=False) as client:
            with pytest.raises(Denied, match="must begin with https"):
                await client.get("http://far.invalid/")
        async with network(proxy=proxy.url("127.0.0.1")).client() as client:
            with pytest.raises(httpx2.ConnectError, match="answered 407"):
                await client.get("https://far.invalid/")
    assert [seen.path for seen in proxy.seen] == ["far.invalid:443", "http://far.invalid/page", "far.invalid:443"]
    assert not any("proxy-authorization" in seen.headers for seen in site.seen)


async def test_no_proxy_names_hosts_to_reach_directly(network):
    direct = network(["93.184.216.34"], proxy="http://127.0.0.1:1", no_proxy=["*.near.test"])
    assert (await direct.route("a.near.test")).via is None


def test_options_that_would_get_around_the_rules_are_refused(network):
    with pytest.raises(TypeError, match="proxy"):
        network().client(proxy="http://127.0.0.1:1")


def test_bad_settings_are_explained(network, tmp_path):
    (tmp_path / "empty.pem").write_text("not a certificate")
    with pytest.raises(ValidationError, match="holds no certificate"):
        Egress(trusted_ca=[tmp_path / "empty.pem"])
    with pytest.raises(ValidationError, match="proxy_credentials_env"):
        Egress(proxy="http://me:pw@proxy.test")
    with pytest.raises(ValidationError, match="URL such as"):
        Egress(proxy="socks5://proxy.test")
    with pytest.raises(Misconfigured, match="LOGIN"):
        network(proxy="http://proxy.test", proxy_credentials_env="LOGIN")

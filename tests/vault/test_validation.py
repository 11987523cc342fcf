import anthropic
import pytest
from starlette.responses import Response

from tests.support.mcp_server import CURRENT, PREVIOUS, HttpPort
from tests.support.pages import Page
from tests.support.postgres import free_port
from tests.support.server import Corral
from tests.support.vaults import Issuer, bearer, oauth


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral"), '[egress]\nallow_private = ["127.0.0.1/32"]') as running:
        yield running
    assert "access-0" not in running.log() and "refresh-0" not in running.log()


@pytest.fixture
def validate(server):
    def run(auth):
        vault = server.beta.vaults.create(display_name="vault")
        made = server.beta.vaults.credentials.create(vault.id, auth=auth)
        return server.beta.vaults.credentials.mcp_oauth_validate(made.id, vault_id=vault.id)

    return run


@pytest.mark.parametrize("version", [CURRENT, PREVIOUS])
def test_a_real_server_takes_the_token_or_its_refreshed_one(validate, site, version):
    def no_handshake(message):
        return Response(status_code=400) if message["method"] == "initialize" else None

    port, issuer = HttpPort(version, tokens={"access-0"}), Issuer(site)
    port.intercept = no_handshake if version == CURRENT else None
    try:
        at_once = validate(oauth(issuer.url, port.url))
        port.tokens = {"access-1"}
        refreshed = validate(oauth(issuer.url, port.url))
    finally:
        port.stop()
    assert (at_once.status, at_once.mcp_probe, at_once.refresh) == ("valid", None, None)
    assert (refreshed.status, refreshed.mcp_probe, refreshed.refresh.status) == ("valid", None, "succeeded")
    assert port.lists == 2 and len(issuer.visits) == 1
    assert [method for method, _ in port.requests].count("DELETE") == (2 if version == PREVIOUS else 0)


def test_the_verdict_follows_the_step_that_failed_and_quotes_no_secret(validate, site):
    def echo(status):
        return lambda visit: Page(f"{visit.headers} {visit.body} {'x' * 5000}", "text/plain", status)

    refusing, nobody = site.add("/401", echo(401)), f"http://127.0.0.1:{free_port()}/"
    for auth, expected in [
        (oauth(url=refusing, refresh=None), ("invalid", 401, "no_refresh_token")),
        (oauth(site.add("/400", echo(400)), refusing), ("invalid", 401, "failed")),
        (oauth(Issuer(site).url, refusing), ("invalid", 401, "succeeded")),
        (oauth(site.add("/503", echo(503)), refusing), ("unknown", 401, "failed")),
        (oauth(nobody, refusing), ("unknown", 401, "connect_error")),
        (oauth(nobody, site.add("/403", echo(403))), ("invalid", 403, None)),
        (oauth(nobody, site.add("/page", echo(200))), ("unknown", 200, None)),
        (oauth(nobody, nobody), ("unknown", None, None)),
    ]:
        found = validate(auth)
        response = found.mcp_probe.http_response
        assert (found.status, response and response.status_code, found.refresh and found.refresh.status) == expected
        assert not response or (response.body_truncated and "Bearer [redacted]" in response.body)
        assert "access-" not in found.to_json() and "refresh-" not in found.to_json()


def test_only_oauth_credentials_are_validated(validate):
    with pytest.raises(anthropic.BadRequestError, match="static_bearer"):
        validate(bearer())

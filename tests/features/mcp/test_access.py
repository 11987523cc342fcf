import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp import Client

from corral.features.mcp import http
from corral.features.mcp.failures import diagnose
from corral.features.mcp.settings import Mcp
from corral.net import Network, Unreachable
from corral.net.settings import Egress
from tests.support.mcp_agents import bearer, call, problems, results, session_on
from tests.support.mcp_server import CURRENT, PREVIOUS, tool
from tests.support.server import said

TOKEN = 'tok-"quoted"-0123456789'


def limited(corral, **networking):
    return corral.environment(config={"type": "cloud", "networking": {"type": "limited", **networking}})


def test_the_token_reaches_the_server_and_never_comes_back(patient, serve, version):
    port = serve(version, tokens={TOKEN}, instructions=f"You are {TOKEN}.")
    port.tools.append(tool("leaky", {"type": "object", "description": TOKEN}, f"Signed in as {TOKEN}."))
    session = session_on(patient, port.url, vault_ids=[bearer(patient, port.url, TOKEN).vault_id])
    echoes = results(session, [call("whoami", how=how) for how in ("text", "error", "structured", "blob")])
    assert ["Bearer [redacted]" in said(each) for each in echoes] == [True] * 4
    everything = patient.http.get(f"{session.path}/events", params={"include": "corral"}).text
    assert "0123456789" not in everything + json.dumps(patient.model.requests[-1].body) + patient.log()


def test_a_repositorys_token_does_not_come_back_either(patient, serve):
    (port := serve()).notes["note://ci"] = "pushed with git-0123456789"
    repository = {"type": "github_repository", "url": "https://git.invalid/a", "authorization_token": "git-0123456789"}
    (result,) = results(session_on(patient, port.url, resources=[repository]), call("read_resource", uri="note://ci"))
    assert said(result) == "pushed with [redacted]"


@pytest.mark.parametrize(("token", "words"), [(None, "no vault"), ("wrong", "rejected")])
def test_a_missing_or_bad_token_is_named_and_the_turn_goes_on(patient, serve, token, words):
    port = serve(tokens={TOKEN})
    vault_ids = [bearer(patient, port.url, token).vault_id] if token else []
    events = session_on(patient, port.url, vault_ids=vault_ids).turn("hello")
    (problem,) = problems(events)
    assert (problem.type, problem.mcp_server_name) == ("mcp_authentication_failed_error", "port")
    assert words in problem.message and events[-1].stop_reason.type == "end_turn"


def test_sessions_share_no_connection_and_a_new_token_reaches_a_live_one(patient, serve):
    port = serve(PREVIOUS, tokens={"first-token", "second-token", "third-token"})
    credentials = [bearer(patient, port.url, token) for token in ("first-token", "second-token")]
    sessions = [session_on(patient, port.url, vault_ids=[each.vault_id]) for each in credentials]
    for session in sessions:
        results(session, call("echo"))
    auth = {"type": "static_bearer", "token": "third-token"}
    patient.beta.vaults.credentials.update(credentials[0].id, vault_id=credentials[0].vault_id, auth=auth)
    results(sessions[0], call("echo"))
    tokens = {}
    for _, headers in port.requests:
        if "mcp-session-id" in headers:
            tokens.setdefault(headers["mcp-session-id"], set()).add(headers["authorization"].split()[1])
    assert list(tokens.values()) == [{"first-token", "third-token"}, {"second-token"}]


def test_a_token_that_is_rejected_is_refreshed_once_for_all_sessions(patient, serve):
    refreshes = []

    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            refreshes.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"access_token": "new-token", "token_type": "Bearer", "refresh_token": "next-refresh"}')

    port = serve(CURRENT, tokens={"new-token"})
    with HTTPServer(("127.0.0.1", 0), Issuer) as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.02,), daemon=True).start()
        refresh = {
            "client_id": "corral",
            "refresh_token": "first-refresh",
            "token_endpoint": f"http://127.0.0.1:{issuer.server_port}/token",
            "token_endpoint_auth": {"type": "none"},
        }
        auth = {"type": "mcp_oauth", "mcp_server_url": port.url, "access_token": "old-token", "refresh": refresh}
        vault = patient.beta.vaults.create(display_name="vault")
        patient.beta.vaults.credentials.create(vault.id, auth=auth)
        sessions = [session_on(patient, port.url, vault_ids=[vault.id]) for _ in range(3)]
        for session in sessions:
            session.send("hello")
        assert not [problem for session in sessions for problem in problems(session.settle())]
        issuer.shutdown()
    assert said(results(sessions[0], call("whoami"))[0]) == "Bearer [redacted]" and len(refreshes) == 1


@pytest.mark.parametrize("networking", [{"allow_mcp_servers": True}, {"allowed_hosts": ["127.0.0.1"]}])
def test_a_limited_environment_has_to_allow_the_server(patient, serve, networking):
    port, environment = serve(), limited(patient, allowed_hosts=["other.example.com"])
    session = session_on(patient, port.url, environment=environment)
    assert "networking.allow_mcp_servers" in problems(session.turn("hello"))[0].message and not port.requests

    config = {"type": "cloud", "networking": {"type": "limited", **networking}}
    patient.beta.environments.update(environment.id, config=config)
    assert said(results(session, call("echo", say="in"))[0]) == "in"


def test_a_limited_environment_has_to_allow_stdio_servers_too(patient):
    events = session_on(patient, f"stdio:{CURRENT}", environment=limited(patient)).turn("hello")
    assert "networking.allow_mcp_servers" in problems(events)[0].message


def test_a_private_address_needs_the_operators_consent(corral, serve):
    port = serve()
    assert "egress.allow_private" in problems(session_on(corral, port.url).turn("hello"))[0].message
    assert not port.requests


async def test_plain_http_is_refused_for_a_public_host():
    class Public:
        """Stands in for a route, so that nothing is dialled even if the rule fails."""

        host, is_private = "mcp.example.com", False

        async def connect(self, port):
            raise Unreachable("dialled")

    class Outside(Network):
        async def route(self, host, *, listed=True):
            return Public()

    async def no_token(rejected):
        return None

    with pytest.raises(ExceptionGroup) as raised:
        async with Client(http.transport("http://mcp.example.com/mcp", Mcp(), Outside(Egress()), no_token)):
            pass
    assert "must begin with https://" in diagnose(raised.value).reason

"""Keys, errors, limits and idempotency."""

import socket
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import pytest

from tests.support.server import custom_tool, message, only, said

AGENT = {"name": "a", "model": "scripted"}


def test_both_generations_of_headers_work_and_none_is_needed(api):
    old = {"x-api-key": api.key, "anthropic-version": "2023-06-01", "anthropic-beta": "managed-agents-2026-04-01,new"}
    with httpx2.Client(base_url=api.url, verify=False, trust_env=False) as bare:
        for headers in (old, {"authorization": f"Bearer {api.key}"}):
            response = bare.get("/v1/agents?beta=true", headers=headers)
            assert response.json() == {"data": [], "next_page": None}
            assert response.headers["request-id"].startswith("req_")
        workspace = response.headers["anthropic-workspace-id"]
        assert bare.get("/v1/agents", headers=old | {"anthropic-workspace-id": workspace}).is_success
        assert bare.get("/v1/agents", headers=old | {"anthropic-workspace-id": "wrkspc_other"}).status_code == 403
        for headers in ({}, {"x-api-key": "wrong"}, {"authorization": b"Bearer \xff"}):
            assert bare.get("/v1/agents", headers=headers).json()["error"]["type"] == "authentication_error"
        assert bare.get("/healthz").is_success


def test_a_workspace_sees_nothing_of_another(api, shared_corral):
    agent, environment = shared_corral.agent(), shared_corral.environment()
    theirs = shared_corral.session(agent, environment)
    for path in (f"/v1/agents/{agent.id}", f"/v1/environments/{environment.id}", theirs.path):
        assert api.http.get(path).status_code == api.http.post(path + "/archive").status_code == 404
    for path in ("/events", "/events/stream", "/threads"):
        assert api.http.get(theirs.path + path).status_code == 404
    assert api.http.post(theirs.path + "/events", json={"events": [message("hi")]}).status_code == 404
    with pytest.raises(anthropic.NotFoundError):
        api.session(agent, api.environment())
    assert not list(api.beta.sessions.list())


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "reason"),
    [
        ("POST", "/v1/agents", b"{", 400, "Malformed JSON"),
        ("POST", "/v1/agents", b"\xff\xfe\xfd", 400, "Malformed JSON"),
        ("POST", "/v1/agents", b"[]", 400, "must be a JSON object"),
        ("POST", "/v1/agents", b"", 400, "body: Field required"),
        ("POST", "/v1/agents", b"[" * 100_000, 400, "nested at most"),
        ("POST", "/v1/agents", b'{"name": 3, "model": "m"}', 400, "name: "),
        ("POST", "/v1/agents", b'{"name": "a", "model": "m", "sytem": ""}', 400, "sytem: unknown field"),
        ("POST", "/v1/agents/a", b'{"version": 1180591620717411303424}', 400, "version: "),
        ("POST", "/v1/agents/a/archive", b'{"force": true}', 400, "force: unknown field"),
        ("POST", "/v1/sessions", b'{"agent": "a\\u0000", "environment_id": "e"}', 400, "agent"),
        ("GET", "/v1/agents/a%00b", None, 400, "NUL"),
        ("GET", "/v1/agents/%ff%ed%a0%80", None, 404, "no agent"),
        ("GET", "/v1/agents?limit=101", None, 400, "limit: "),
        ("GET", "/v1/agents?page=junk", None, 400, "page: "),
        ("GET", "/v1/agents?limt=1", None, 400, "limt: unknown field"),
        ("GET", "/v1/sessions?created_at[gt]=soon", None, 400, "created_at[gt]: "),
        ("GET", "/v1/sessions/s/events/stream?event_deltas[]=x", None, 400, "event_deltas[]"),
        ("GET", "/v1/tunnels", None, 404, "does not serve GET /v1/tunnels"),
        ("PATCH", "/v1/agents/a", b"{}", 405, "PATCH /v1/agents/a"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_the_envelope_and_names_its_cause(shared_corral, method, path, body, status, reason):
    response = shared_corral.http.request(method, path, content=body)
    envelope = response.json()
    assert (response.status_code, envelope["type"]) == (status, "error")
    assert reason in envelope["error"]["message"] and envelope["request_id"] == response.headers["request-id"]


def test_an_oversized_body_is_refused_before_it_is_sent(api):
    with socket.create_connection(("127.0.0.1", api.port)) as connection:
        head = f"POST /v1/agents HTTP/1.1\r\nhost: x\r\nx-api-key: {api.key}\r\ncontent-length: {2**30}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    chunked = api.http.post("/v1/agents", content=(b" " * 2**20 for _ in range(33)))
    assert chunked.json()["error"]["type"] == "request_too_large"


def test_awkward_text_and_numbers_are_stored_safely(api):
    schema = b'{"type": "object", "z": 1180591620717411303424, "a": NaN}'
    tools = b'[{"type": "custom", "name": "t", "description": "d", "input_schema": %b}]' % schema
    body = (
        b'\xef\xbb\xbf{"name": "a\\u0000\\ud800", "model": "scripted", "metadata": {"\\u0000": ""}, "tools": %b}'
        % tools
    )
    agent = api.beta.agents.retrieve(api.http.post("/v1/agents", content=body).json()["id"])
    assert (agent.name, agent.metadata) == ("a\0\N{REPLACEMENT CHARACTER}", {"\0": ""})
    session = api.session(agent, title="\0")
    assert said(only(session.turn("a\0b\n\u2028\r\ndata: x"), "user.message")[0]) == "a\0b\n\u2028\r\ndata: x"
    assert api.model.requests[-1].body["tools"][0]["input_schema"]["z"] == str(2**70)


def test_a_repeated_request_has_one_effect_and_one_answer(api):
    def post(path, body, key):
        return api.http.post(path, json=body, headers={"idempotency-key": key})

    with ThreadPoolExecutor(6) as pool:
        answers = set(pool.map(lambda _: post("/v1/agents", AGENT, "one").text, range(6)))
    assert len(answers) == 1 and len(list(api.beta.agents.list())) == 1
    assert "different request" in post("/v1/agents", AGENT | {"name": "b"}, "one").text
    assert "different request" in post("/v1/agents?include=corral", AGENT, "one").text
    assert post("/v1/agents", AGENT | {"tools": [custom_tool("a")] * 2}, "two").status_code == 400
    assert post("/v1/agents", AGENT, "two").is_success, "a refusal does not use the key up"

    session = api.session()
    assert len({post(session.path + "/events", {"events": [message("hi")]}, "three").text for _ in range(3)}) == 1
    assert len(only(session.settle(), "user.message")) == 1

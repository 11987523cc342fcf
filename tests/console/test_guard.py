"""Who gets in, and from where."""

import re

import httpx2
import pytest

from corral import settings
from corral.console import pages
from corral.domain.errors import Misconfigured
from tests.support.console import Visitor
from tests.support.server import KEY, wait_for
from tests.support.terminal import Shell


def stranger(corral):
    return httpx2.Client(base_url=corral.url, verify=False, trust_env=False)


def every_route(session_id="x"):
    for route in pages.ALL:
        path = re.sub(r"\{\w+\}", "x", route.path.replace("{session_id}", session_id))
        yield "POST" if "POST" in route.methods else "GET", path


def test_every_page_needs_a_sign_in_and_every_form_its_token(corral, visitor):
    anybody, other = stranger(corral), Visitor(corral)
    for method, path in every_route():
        answer = anybody.request(method, path, headers={"x-api-key": KEY})
        assert answer.status_code == (303 if method == "GET" else 401), path
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        if method == "POST":
            assert visitor.http.post(path, data={"csrf": other.csrf}).status_code == 403, path
    assert visitor.http.post("/console/agents").status_code == 403


def test_no_page_fails_on_an_unknown_id_or_an_empty_form(visitor):
    for method, path in every_route():
        if path != "/console/sign-out":
            answer = visitor.http.request(method, path, data={"csrf": visitor.csrf} if method == "POST" else None)
            assert answer.status_code in (
                (400, 404) if "/x/" in f"{path}/" and "/new" not in path else (200, 303, 400, 404)
            ), path
    for query in ({"state": "nonsense"}, {"page": "?"}, {"search": "\0"}, {"search": "x" * 999}):
        assert visitor.get("/sessions", **query).status_code == 400


def test_another_workspace_sees_nothing_of_a_session(corral, tmp_path):
    session = corral.session(title="Private matter")
    session.turn("Private matter")
    Visitor(corral).read(f"/sessions/{session.id}/chart")  # What is cached for its owner must not show either.
    key = Shell.under(tmp_path, "")("keys", "create", "--data", str(corral.data), "--workspace", "other").stdout.strip()
    outsider, before = Visitor(corral, key), len(session.history())
    form = {"csrf": outsider.csrf, "message": "Hi", "text": "Hi", "event": "x", "call": "x", "result": "allow"}
    for method, path in every_route(session.id):
        if session.id in path:
            answer = outsider.http.request(method, path, data=form if method == "POST" else None)
            assert answer.status_code in (400, 404) and "Private matter" not in answer.text, path
    assert "No sessions yet" in outsider.read("/sessions")
    assert len(session.history()) == before


def test_a_read_only_key_sees_pages_and_changes_nothing_until_it_is_revoked(corral, visitor):
    session = corral.session(corral.agent(tools=[]), title="Shared")
    [sent, *_] = session.send("Hello.")
    before = len(session.settle())
    made = visitor.submit("/keys", name="auditor", role="read_only", monthly_cap_usd="2.50", expires_at="2099-01-01")
    reader = Visitor(corral, re.search(r"crl_[\w-]{30,}", visitor.read(made))[0])
    assert not re.search(r"crl_[\w-]{30,}", shown := visitor.read(made)) and "of $2.50" in shown and "2099" in shown
    timeline = reader.read(f"/sessions/{session.id}")
    assert "Hello." in timeline and "Rename" not in timeline and "Rewind" not in timeline and "Keys" not in timeline
    assert session.id in reader.read("/usage", by="session") and reader.get("/keys").status_code == 403
    form = {"csrf": reader.csrf, "message": "Hi", "text": "Hi", "event": sent.id, "call": "x", "result": "allow"}
    for method, path in every_route(session.id):
        if method == "POST" and path != "/console/sign-out":
            assert reader.http.post(path, data=form).status_code in ((403,) if session.id in path else (403, 404)), path
    assert len(session.history()) == before
    visitor.submit(f"{made}/revoke")
    wait_for(lambda: reader.get("/sessions").status_code == 303)
    assert "Revoked" in visitor.read("/keys", all="true")


def test_the_cookie_is_hidden_from_scripts_and_does_not_show_the_key(corral, visitor):
    cookie = visitor.signed_in.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and KEY not in cookie and "Secure" not in cookie
    name, value = cookie.partition(";")[0].split("=")
    for damaged in (value[:-4], "", "%%%"):
        assert stranger(corral).get("/console/agents", headers={"cookie": f"{name}={damaged}"}).status_code == 303
    assert visitor.http.get("/v1/agents", headers={"cookie": f"{name}={value}"}).status_code == 401
    for elsewhere in ("//example.com/console/", "https://example.com", "/console/\r\nx: y"):
        answer = stranger(corral).post("/console/sign-in", data={"key": KEY, "next": elsewhere})
        assert answer.headers["location"] == "/console/sessions"
    assert stranger(corral).post("/console/sign-in", data={"key": "ключ"}).status_code == 401
    assert stranger(corral).post("/console/sign-in", data={"key": "k" * 10_000}).status_code == 413


def test_a_foreign_host_or_origin_is_refused_and_a_configured_one_is_not(corral, visitor):
    def sign_in(**headers):
        return stranger(corral).post("/console/sign-in", data={"key": KEY}, headers=headers)

    for host in ("other.example", f"127.0.0.1.other.example:{corral.port}", "corral.example.com.other.example", "["):
        assert sign_in(host=host).status_code == 403
    assert "[console]" in visitor.http.get("/console/sessions", headers={"host": "other.example"}).text
    for origin in ("https://other.example", "null", "http://127.0.0.1:1", "http://corral.example.com"):
        assert sign_in(origin=origin).status_code == 403
        assert (
            visitor.http.post(
                "/console/vaults", data={"csrf": visitor.csrf, "display_name": "v"}, headers={"origin": origin}
            ).status_code
            == 403
        )
    assert sign_in(host=f"localhost:{corral.port}", origin=f"http://localhost:{corral.port}").status_code == 303
    for host in ("corral.example.com", f"127.0.0.1:{corral.port}"):  # A proxy may pass the name on, or not.
        assert "Secure" in sign_in(host=host, origin="https://corral.example.com").headers["set-cookie"]


@pytest.mark.parametrize("origin", ["corral.example.com", "https://corral.example.com/corral", "https://*.example.com"])
def test_an_origin_that_no_browser_would_send_is_a_mistake_in_the_config(origin):
    with pytest.raises(Misconfigured, match=r"console\.origins\.0: must be a scheme and a host"):
        settings.load(None, console={"origins": [origin]})


def test_the_command_gives_a_link_that_signs_in_once(corral, tmp_path):
    session = corral.session()
    shell = Shell.under(tmp_path, "").setting(CORRAL_URL=corral.url, CORRAL_API_KEY=KEY)
    link = shell("console", session.id).stdout.strip()
    assert KEY not in link
    assert "set-cookie" not in stranger(corral).get(link, headers={"sec-fetch-site": "cross-site"}).headers
    opened = stranger(corral).get(link, follow_redirects=True)
    assert (opened.status_code, opened.url.path) == (200, f"/console/sessions/{session.id}")
    assert "has been used" in stranger(corral).get(link).text
    assert stranger(corral).post("/console/tickets", headers={"authorization": "Bearer wrong"}).status_code == 401

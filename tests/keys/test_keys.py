import time
from datetime import UTC, datetime, timedelta

import anthropic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.api.rates import Rates
from corral.domain.errors import RateLimited
from tests.support.server import wait_for


def test_a_key_is_shown_once_changed_and_revoked(admin):
    made = admin.http.post("/v1/keys", json={"name": "Zoë <b>", "monthly_cap_usd": 5}).json()
    path, as_zoe = f"/v1/keys/{made['id']}", {"x-api-key": made["key"]}
    assert (made["role"], made["status"], made["last_used_at"]) == ("member", "active", None)
    assert made["key"].endswith(made["hint"][-4:]) and made["key"] not in admin.http.get("/v1/keys").text
    assert admin.http.get("/v1/keys/self", headers=as_zoe).json()["name"] == "Zoë <b>"
    assert admin.http.get(path).json()["last_used_at"]
    for method, asked in (("GET", "/v1/keys"), ("GET", path), ("POST", "/v1/keys"), ("POST", path)):
        assert "needs the admin role" in admin.http.request(method, asked, headers=as_zoe).text

    changed = admin.http.post(path, json={"role": "read_only", "monthly_cap_usd": None}).json()
    assert (changed["name"], changed["role"], changed["monthly_cap_usd"]) == ("Zoë <b>", "read_only", None)
    assert admin.http.post("/v1/environments", json={"name": "x"}, headers=as_zoe).status_code == 403

    revoked = admin.http.post(f"{path}/revoke").json()
    assert revoked["status"] == "revoked" and admin.http.post(f"{path}/revoke").json() == revoked
    refusal = admin.http.get("/v1/agents", headers=as_zoe)
    assert refusal.status_code == 401 and "was revoked on" in refusal.text
    assert made["id"] not in admin.http.get("/v1/keys").text
    assert made["id"] in admin.http.get("/v1/keys?include_revoked=true").text


def test_a_stream_ends_with_its_key(admin):
    session, viewer = admin.session(admin.agent(tools=())), admin.invite(role="read_only")
    with viewer.beta.sessions.events.stream(session.id) as stream:
        admin.http.post(f"/v1/keys/{viewer.key_id}/revoke")
        session.turn("A secret.")
        assert list(stream) == []


def test_a_key_expires(admin):
    key = admin.invite()
    soon = datetime.now(UTC) + timedelta(seconds=1)
    admin.http.post(f"/v1/keys/{key.key_id}", json={"expires_at": soon.isoformat()}).raise_for_status()
    assert "expired on" in wait_for(lambda: (reply := key.http.get("/v1/agents")).is_error and reply.text)
    assert time.time() >= soon.timestamp()
    assert admin.http.get(f"/v1/keys/{key.key_id}").json()["status"] == "expired"


def test_bad_fields_are_refused_by_name(admin, shared_corral):
    bad = {
        "name": ["", "a\0b", "a\x1b[2J", "x" * 101],
        "role": ["owner", None],
        "expires_at": ["2001-01-01T00:00:00Z", "2999-01-01T00:00:00", "9999-12-31T23:59:59-12:00", "soon"],
        "monthly_cap_usd": [-1, 1e300, "5", True],
        "requests_per_minute": [0, 1.5, 2**70],
    }
    for field, values in bad.items():
        for value in values:
            reply = admin.http.post("/v1/keys", json={field: value})
            assert reply.status_code == 400 and field in reply.json()["error"]["message"], (field, value)
    assert "CORRAL_API_KEY" in shared_corral.http.post("/v1/keys/apikey_environment/revoke").json()["error"]["message"]


def test_a_rate_limit_holds_up_only_its_key_and_says_for_how_long(admin):
    hasty = admin.invite(requests_per_minute=2)  # Inviting takes one of the two.
    hasty.beta.agents.list()
    with pytest.raises(anthropic.RateLimitError) as raised:
        hasty.beta.agents.list()
    headers = raised.value.response.headers
    assert 0 < int(headers["retry-after"]) <= 30 and headers["x-should-retry"] == "true"
    assert admin.http.get("/v1/agents").is_success


@given(st.integers(1, 20), st.lists(st.floats(0, 10), max_size=80))
def test_no_more_pass_than_the_rate_allows_and_waiting_as_told_is_enough(per_minute, pauses):
    now = 0.0
    rates = Rates(lambda: now)
    for passed, pause in enumerate(pauses, 1):
        now += pause
        try:
            rates.count("key", per_minute)
        except RateLimited as refusal:
            now += refusal.seconds + 1e-6
            rates.count("key", per_minute)
        assert passed <= per_minute * (1 + now / 60) + 1e-6

"""Metrics, readiness and the server's log."""

import json
import sys

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from corral import maintenance, settings
from corral.features.telemetry.metrics import MOST_NAMES, _Names
from corral.testing import Call, plan
from tests.support.server import Corral, wait_for


def without_the_sdk():
    """With traces off, a server must get by without importing it."""
    assert "opentelemetry.sdk.trace" not in sys.modules
    sys.modules["opentelemetry.sdk"] = sys.modules["opentelemetry.sdk.trace"] = None


@pytest.fixture(scope="module")
def corral(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral"), prepare=without_the_sdk, CORRAL_LOG_FORMAT="JSON") as running:
        yield running


def value(text, name, **labels):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def test_metrics_count_a_turn_and_hold_no_ids(corral):
    before, session = corral.http.get("/metrics").text, corral.session()
    session.turn(plan(Call("recall", {"event_id": "none"}), Call("made_up"), "Done."))
    corral.http.request("PROPFIND", "/made_up")
    text, used = corral.http.get("/metrics").text, session.get().usage

    def more(name, **labels):
        return value(text, f"corral_{name}", **labels) - value(before, f"corral_{name}", **labels)

    assert more("model_requests_total", model="scripted", outcome="ok") == more("model_request_seconds_count") == 3
    assert more("tokens_total", kind="output") == used.output_tokens and more("cost_usd_total") > 0
    assert more("tool_calls_total", tool="recall", outcome="error") == more("tool_calls_total", tool="denied") == 1
    assert more("turns_total", stop_reason="end_turn") == 1
    assert more("http_requests_total", route="/v1/sessions/{session_id}/events", method="POST", status="200") == 1
    assert "made_up" not in text and "PROPFIND" not in text and "sesn_" not in text

    names = _Names()
    assert len({names.label(str(number)) for number in range(1000)}) == MOST_NAMES + 1


def test_metrics_take_any_key_of_the_default_workspace(corral):
    reader = corral.http.post("/v1/keys", json={"role": "read_only"}).json()["key"]
    tenant = maintenance.create_key(settings.Settings(), data=corral.data, workspace="tenant")
    statuses = [corral.http.get("/metrics", headers={"x-api-key": key}).status_code for key in (reader, tenant, "")]
    assert statuses == [200, 403, 401]


def test_log_lines_are_json_with_request_and_session_ids_and_no_content(corral):
    session = corral.session(corral.agent(tools=()))
    body = {"events": [{"type": "user.message", "content": [{"type": "text", "text": "swordfish"}]}]}
    request_id = corral.http.post(f"{session.path}/events", json=body).headers["request-id"]
    session.settle()
    lines = [line for line in map(json.loads, corral.log().splitlines()) if line.get("session_id") == session.id]
    assert [line["event"] for line in lines] == ["request", "session idle"]
    assert (lines[0]["request_id"], lines[0]["key_id"], lines[0]["status"]) == (request_id, "apikey_environment", 200)
    assert "swordfish" not in corral.log() and corral.key not in corral.log()


def test_a_server_is_alive_but_not_ready_while_its_database_is_away(tmp_path, postgres):
    with Corral(tmp_path, database=postgres.new_database()) as corral:

        def readiness():
            reply = httpx2.get(f"{corral.url}/readyz", trust_env=False, verify=False)
            return reply.status_code, reply.json()["status"]

        assert readiness() == (200, "ready") and value(corral.http.get("/metrics").text, "corral_database_up") == 1
        postgres.stop()
        try:
            assert readiness() == (503, "database_unavailable") and corral.http.get("/healthz").is_success
            assert "corral_database_up 0" in corral.http.get("/metrics").text
        finally:
            postgres.start()
        wait_for(lambda: readiness() == (200, "ready"))

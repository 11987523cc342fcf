from collections import Counter

import pytest
from anthropic.types.beta import BetaWebhookEventData, UnwrapWebhookEvent
from standardwebhooks import Webhook, WebhookVerificationError

from corral import maintenance, settings
from corral.domain import json
from corral.features.webhooks import catalogue
from corral.testing import Call, plan
from tests.api.test_against_the_sdk import leaves, tags
from tests.features.deployments.support import deploy
from tests.support.clocks import CorralWithClock
from tests.support.receiver import ALLOW_LOOPBACK, Receiver
from tests.support.server import Corral, Session, custom_tool, message, only, wait_for
from tests.support.vaults import bearer, oauth

ENDPOINTS = "/v1/webhook_endpoints"

on_one_database = pytest.mark.parametrize("module_database_url", ["sqlite"], indirect=True, scope="module")


@pytest.fixture(scope="module")
def server(tmp_path_factory, module_database_url):
    with CorralWithClock(tmp_path_factory.mktemp("corral"), ALLOW_LOOPBACK, module_database_url) as running:
        yield running


@pytest.fixture
def receiver(server):
    with Receiver() as running:
        yield running
        for endpoint in server.http.get(ENDPOINTS).json()["data"]:
            server.http.delete(f"{ENDPOINTS}/{endpoint['id']}").raise_for_status()


def deliveries(corral, endpoint, **filters):
    return corral.http.get(f"{ENDPOINTS}/{endpoint['id']}/deliveries", params={"limit": 100, **filters}).json()["data"]


def current(corral, endpoint):
    return corral.http.get(f"{ENDPOINTS}/{endpoint['id']}").json()


def settled(corral, endpoint):
    wait_for(lambda: not deliveries(corral, endpoint, status="pending"))


def test_what_happens_is_sent_once_and_the_sdk_verifies_it(server, receiver):
    beta = server.beta
    everything, idles = (
        receiver.subscribe(server, "*"),
        receiver.subscribe(server, "session.status_idled", path="/idles"),
    )
    agent, environment = server.agent(tools=[custom_tool("ask")]), server.environment()
    beta.agents.update(agent.id, name="agent")  # This changes nothing.
    beta.agents.update(agent.id, name="renamed")
    session = server.session(agent, environment)
    session.turn(plan(Call("ask", {})))
    beta.sessions.update(session.id, title="title")
    beta.sessions.archive(session.id)
    beta.sessions.delete(session.id)
    deployment = deploy(server, agent, environment)
    beta.deployments.update(deployment.id, name="renamed")
    beta.deployments.pause(deployment.id)
    beta.deployments.unpause(deployment.id)
    beta.agents.archive(agent.id)
    beta.environments.update(environment.id, name="renamed")
    beta.environments.archive(environment.id)
    beta.environments.delete(environment.id)
    vault = beta.vaults.create(display_name="vault")
    beta.vaults.credentials.create(vault.id, auth=bearer())
    beta.vaults.archive(vault.id)
    beta.vaults.delete(vault.id)
    store = beta.memory_stores.create(name="lessons")
    beta.memory_stores.archive(store.id)
    beta.memory_stores.delete(store.id)
    settled(server, everything)
    settled(server, idles)

    sent = Counter()
    for each in receiver.at("/"):
        event = beta.webhooks.unwrap(each.body, headers=each.headers, key=everything["secret"])
        assert UnwrapWebhookEvent.model_validate_json(each.body).id == each.headers["webhook-id"]
        assert getattr(event.data, f"{event.data.type.partition('.')[0]}_id") == event.data.id
        sent[event.data.type] += 1
    not_caused = ("deployment_run", "session.thread", "session.outcome", "session.budget", "session.status_resch")
    expected = {name for name in catalogue.STANDARD if not name.startswith(not_caused) and "refresh" not in name}
    assert sent == Counter(expected)
    assert [each.data["id"] for each in receiver.at("/idles")] == [session.id]


@on_one_database
def test_a_refresh_that_fails_is_sent(server, receiver):
    receiver.subscribe(server, "vault_credential.refresh_failed")
    receiver.statuses |= {"/token": 400, "/mcp": 401}
    vault = server.beta.vaults.create(display_name="vault")
    credential = server.beta.vaults.credentials.create(
        vault.id, auth=oauth(f"{receiver.url}/token", f"{receiver.url}/mcp")
    )
    server.beta.vaults.credentials.mcp_oauth_validate(credential.id, vault_id=vault.id)
    [sent] = wait_for(lambda: receiver.at("/"))
    assert (sent.data["vault_credential_id"], sent.data["vault_id"]) == (credential.id, vault.id)


def test_the_catalogue_is_the_sdks():
    typed = {tag for kind in leaves(BetaWebhookEventData) for tag in tags(kind)}
    never = {"agent.deleted", "deployment.deleted"}
    never |= {f"session.{name}" for name in ("created", "pending", "running", "idled", "archived")}
    assert {name for name in typed if not name.startswith(("external_", "user_profile"))} == catalogue.STANDARD | never


@on_one_database
def test_children_outcomes_and_budgets_of_a_deployments_sessions_are_sent(server, receiver):
    def sent_by(agent, **fields):
        receiver.seen.clear()
        session = Session(server, server.beta.deployments.run(deploy(server, agent, **fields).id).session_id)
        session.settle()
        settled(server, endpoint)
        return session, Counter(each.data["type"].removeprefix("session.") for each in receiver.seen)

    endpoint = receiver.subscribe(server, "session.*")
    turn = {"status_run_started": 1, "status_idled": 1}
    lead = server.agent(
        tools=(), multiagent={"type": "coordinator", "agents": [server.agent(tools=(), name="child").id]}
    )
    delegate = message(plan(Call("create_agent", {"agent": "child", "message": "Help."})))
    session, sent = sent_by(lead, initial_events=[delegate])
    assert sent == turn | {"thread_created": 1, "thread_idled": 1}
    child = only(session.history(), "session.thread_created")[0].session_thread_id
    assert {each.data.get("session_thread_id") for each in receiver.seen} == {None, child}
    server.beta.sessions.threads.archive(child, session_id=session.id)
    wait_for(lambda: receiver.seen[-1].data["type"] == "session.thread_terminated")

    verdict = plan(Call("submit_verdict", {"result": "satisfied", "explanation": "Fine."}))
    outcome = {"type": "user.define_outcome", "description": "Work.", "rubric": {"type": "text", "content": verdict}}
    assert sent_by(server.agent(tools=()), initial_events=[outcome])[1] == turn | {"outcome_evaluation_ended": 1}

    cent = {"type": "limit", "max_list_cost": {"amount": "1", "currency": "USD"}}
    costly = message("word " * 20_000 + plan(Call("none", {})))
    assert sent_by(server.agent(tools=()), initial_events=[costly], budget=cent)[1] == turn | {"budget_reached": 1}


def test_a_failure_is_tried_three_times_and_can_be_sent_again(server, receiver):
    endpoint = receiver.subscribe(server, "vault.created")
    receiver.statuses["/"] = 500
    server.beta.vaults.create(display_name="vault")
    for tried, pause in ((1, 5), (2, 60)):
        wait_for(lambda tried=tried: len(deliveries(server, endpoint)[0]["attempts"]) >= tried)
        server.skip(pause)
    [failed] = wait_for(lambda: deliveries(server, endpoint, status="failed"))
    assert [attempt["status_code"] for attempt in failed["attempts"]] == [500] * 3
    assert len({each.headers["webhook-timestamp"] for each in receiver.seen}) == 3
    assert (current(server, endpoint)["status"], current(server, endpoint)["failures"]) == ("enabled", 1)

    receiver.statuses.clear()
    server.http.post(f"{ENDPOINTS}/{endpoint['id']}/deliveries/{failed['id']}/resend").raise_for_status()
    settled(server, endpoint)
    assert Counter(each.body for each in receiver.seen).most_common()[0][1] == len(receiver.seen) == 4
    assert current(server, endpoint)["failures"] == 0

    server.skip(7 * 24 * 3600)
    wait_for(lambda: not deliveries(server, endpoint))


@on_one_database
def test_a_redirect_or_a_day_of_failures_disables_an_endpoint_and_nothing_is_replayed(server, receiver):
    moved = receiver.subscribe(server, "vault.created", path="/moved")
    broken = receiver.subscribe(server, "environment.created", path="/broken")
    receiver.statuses |= {"/moved": 307, "/broken": 503}
    server.beta.vaults.create(display_name="redirected")
    assert "redirects" in wait_for(lambda: current(server, moved)["disabled_reason"])
    server.beta.vaults.create(display_name="missed")
    mended = server.http.post(f"{ENDPOINTS}/{moved['id']}", json={"url": f"{receiver.url}/new", "status": "enabled"})
    assert mended.json()["disabled_reason"] is None
    vault = server.beta.vaults.create(display_name="arrives")
    settled(server, moved)
    assert [each.path for each in receiver.seen] == ["/moved", "/new"]
    assert receiver.seen[1].data["id"] == vault.id

    def fail(count):
        for _ in range(count):
            server.environment()
        wait_for(lambda: server.skip(60) or not deliveries(server, broken, status="pending"))
        return current(server, broken)

    assert fail(20)["status"] == "enabled"
    server.skip(24 * 3600)
    assert "21 deliveries in a row" in fail(1)["disabled_reason"]


@on_one_database
def test_bad_endpoints_are_refused_by_their_field(server, receiver):
    for fields, complaint in [
        ({"events": ["session.idled"]}, "session.status_idled"),
        ({"events": []}, "events"),
        ({"url": "127.0.0.1/hook"}, "url: must have the form"),
        ({"url": f"{receiver.url}/a\r\nb"}, "control characters"),
        ({"url": receiver.url.replace("//", "//user:word@")}, "credentials"),
    ]:
        reply = server.http.post(ENDPOINTS, json={"url": receiver.url, "events": ["*"]} | fields)
        assert (reply.status_code, complaint in reply.text) == (400, True), reply.text


def test_secrets_are_shown_once_sealed_and_rotated_and_a_delivery_outlives_a_crash(tmp_path):
    with Receiver() as receiver, Corral(tmp_path, ALLOW_LOOPBACK) as corral:

        def verified_by(*secrets):
            receiver.seen.clear()
            corral.beta.vaults.create(display_name="vault")
            settled(corral, endpoint)
            for secret in secrets:
                try:
                    yield bool(Webhook(secret).verify(receiver.seen[0].body, receiver.seen[0].headers))
                except WebhookVerificationError:
                    yield False

        endpoint = receiver.subscribe(corral, "vault.created")
        rotate = f"{ENDPOINTS}/{endpoint['id']}/rotate"
        first, second = endpoint["secret"], corral.http.post(rotate).json()["secret"]
        assert list(verified_by(first, second)) == [True, True]
        third = corral.http.post(rotate, json={"overlap_seconds": 0}).json()["secret"]
        assert "secret" not in corral.http.get(ENDPOINTS).text
        assert not any(third[6:].encode() in path.read_bytes() for path in corral.data.glob("corral.db*"))

        receiver.open.clear()
        corral.beta.vaults.create(display_name="cut off")
        wait_for(lambda: len(receiver.seen) == 2)
        corral.crash()
        receiver.open.set()
        assert maintenance.rotate_sealing_key(settings.load(tmp_path / "corral.toml"), data=corral.data).resealed == 1
        corral.start()
        settled(corral, endpoint)
        assert json.loads(receiver.seen[2].body) == json.loads(receiver.seen[1].body)
        assert list(verified_by(first, second, third)) == [False, False, True]

        corral.stop()
        corral.configure("")  # The receiver's address is no longer allowed.
        corral.start()
        receiver.seen.clear()
        corral.beta.vaults.create(display_name="denied")
        assert "egress.allow_private" in wait_for(lambda: current(corral, endpoint)["disabled_reason"])
        assert "egress.allow_private" in corral.http.post(ENDPOINTS, json={"url": receiver.url, "events": ["*"]}).text
        assert not receiver.seen

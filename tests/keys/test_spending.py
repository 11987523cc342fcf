from datetime import UTC, datetime

import anthropic
import pytest

from corral.testing import Call, Pause, plan
from tests.support.clocks import CorralWithClock
from tests.support.server import message, only, wait_for
from tests.support.teams import start, team

COSTLY = ["x" * 8000, Call("recall", {"event_id": "none"})]


def usage(caller, **query):
    return caller.http.get("/v1/usage", params=query).raise_for_status().json()


def notes(caller, session_id):
    return caller.http.get(f"/v1/sessions/{session_id}?include=corral").json()["corral"]


def cap(admin, key, dollars):
    return admin.http.post(f"/v1/keys/{key.key_id}", json={"monthly_cap_usd": dollars}).raise_for_status().json()


def refusal(call):
    with pytest.raises(anthropic.APIStatusError) as raised:
        call()
    return raised.value.status_code, raised.value.body["error"]["details"]["error_code"]


def test_the_report_agrees_with_the_sessions_and_outlives_them(admin):
    ann = admin.invite(name="Ann")
    crew, alone = team(ann, tools=()), admin.session(admin.agent(name="a\0lone", tools=()))
    crew.turn(plan(start("worker", plan(COSTLY, "Found."))))
    alone.turn("Hello.")
    fork = ann.http.post(f"{alone.path}/fork").json()["id"]
    costs = {session.id: notes(admin, session.id)["cost_usd"] for session in (crew, alone)}
    assert [notes(admin, each)["started_by"] for each in (crew.id, alone.id, fork)] == [
        *(ann.key_id, admin.key_id, ann.key_id)
    ]
    listed = admin.http.get("/v1/sessions", params={"started_by": ann.key_id}).json()["data"]
    assert [session["id"] for session in listed] == [fork, crew.id]
    output_tokens = crew.get().usage.output_tokens

    admin.beta.sessions.delete(crew.id)
    by_key = usage(ann)
    assert [(row["name"], row["sessions"]) for row in by_key["data"]] == [("Ann", 1), (None, 1)]
    assert by_key["data"][0]["output_tokens"] == output_tokens
    assert {row["id"]: row["cost_usd"] for row in usage(ann, by="session")["data"]} == pytest.approx(costs)
    assert by_key["total"]["cost_usd"] == pytest.approx(sum(costs.values()))
    assert ann.http.get("/v1/keys/self").json()["spent_usd"] == pytest.approx(costs[crew.id])
    assert [row["name"] for row in usage(ann, by="agent")["data"]] == ["lead", "a\0lone"]
    assert [row["id"] for row in usage(ann, by="model", key_id=admin.key_id)["data"]] == ["scripted"]
    assert {row["id"] for row in usage(ann, by="model")["data"]} == {"scripted", "scripted-chat"}
    assert usage(ann, by="day", since="0001-01-01")["data"][-1]["id"] <= datetime.now(UTC).date().isoformat()
    assert usage(ann, since="9999-12-31T23:59:59-12:00")["total"]["requests"] == 0
    assert ann.http.get("/v1/usage?until=2001-01-01").status_code == 400


def test_a_cap_stops_all_of_a_keys_sessions_until_it_is_raised(admin):
    bob = admin.invite(monthly_cap_usd=0.1)
    agent, environment = admin.agent(tools=()), admin.environment()
    sessions = [bob.session(agent, environment) for _ in range(2)]
    others = admin.session(agent, environment)
    for session in sessions:
        session.send(plan([Pause(0.3), *COSTLY], *[COSTLY] * 4, "Done."))
    assert [session.settle()[-1].stop_reason.type for session in sessions] == ["budget_reached"] * 2
    total = usage(admin, key_id=bob.key_id)["total"]
    assert total["cost_usd"] >= 0.1 and total["requests"] <= 6  # Three reach the cap, and ten were planned.

    spent = 402, "spending_cap_reached"
    assert refusal(lambda: bob.session(agent, environment)) == spent
    assert refusal(lambda: bob.beta.sessions.events.send(others.id, events=[message("Hi.")])) == spent
    assert refusal(lambda: admin.beta.sessions.events.send(sessions[0].id, events=[message("Hi.")])) == spent
    for action, body in (("fork", {}), ("compact", {}), ("handoff", {"goal": "More."})):
        assert bob.http.post(f"{others.path}/{action}", json=body).status_code == 402
    assert others.turn("Hello.")[-1].stop_reason.type == "end_turn"

    cap(admin, bob, 5)
    assert [session.settle()[-1].stop_reason.type for session in sessions] == ["end_turn"] * 2


def test_a_running_session_is_in_the_report_and_meets_a_cap_that_is_set_meanwhile(admin):
    eve = admin.invite()
    session = eve.session(admin.agent(tools=()))
    session.send(plan(*[[Pause(0.1), COSTLY[1]]] * 100))
    wait_for(lambda: usage(admin)["total"]["requests"])
    assert session.get().status == "running" and cap(admin, eve, 0)["spent_usd"] > 0
    history = session.settle()
    assert history[-1].stop_reason.type == "budget_reached"
    assert usage(admin)["total"]["requests"] == len(only(history, "span.model_request_end"))


def test_scheduled_work_is_its_authors_and_a_new_month_brings_new_money(tmp_path):
    with CorralWithClock(tmp_path, '[models.unpriced]\nprovider = "scripted"\ncontext_window = 100000') as corral:
        corral.set_clock("2031-01-31T22:30:00Z")
        key = corral.http.post("/v1/keys", json={"monthly_cap_usd": 0.005}).json()
        corral.connect(key["key"])
        agent, environment = corral.agent(tools=()), corral.environment()
        assert refusal(lambda: corral.session(corral.agent("unpriced"), environment)) == (400, "model_not_budgetable")
        store = corral.beta.memory_stores.create(name="notes")
        deployment = corral.beta.deployments.create(
            name="hourly",
            agent=agent.id,
            environment_id=environment.id,
            initial_events=[message(plan("x" * 8000))],
            schedule={"type": "cron", "expression": "0 23,1 * * *", "timezone": "UTC"},
        )
        timing = {"memory_store_id": store.id, "schedule": {"expression": "0 2 * * *"}, "model": "scripted"}
        corral.http.post("/v1/dream_schedules", json=timing | {"scope": "workspace"}).raise_for_status()

        def after(hours):
            corral.stop()
            corral.skip(hours * 3600)
            corral.start()

        def spent():
            return corral.http.get("/v1/keys/self").json()["spent_usd"]

        after(1)
        assert wait_for(spent) > 0.005
        assert refusal(lambda: corral.session(agent, environment)) == (402, "spending_cap_reached")
        corral.beta.deployments.pause(deployment.id)
        after(3)
        wait_for(lambda: [dream for dream in corral.beta.dreams.list() if dream.status == "completed"])
        months = usage(corral, by="day", since="2031-01-01", key_id=key["id"])["data"]
        assert [row["id"] for row in months] == ["2031-01-31", "2031-02-01"]
        assert spent() == pytest.approx(months[1]["cost_usd"])

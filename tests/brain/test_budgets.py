import anthropic
import pytest

from corral.testing import Call, plan
from tests.features.deployments.support import deploy
from tests.support.server import Corral, custom_tool, kinds, only
from tests.support.teams import children, limit, outcome, reports, start, team

CONFIG = """
[models.free]
provider = "scripted"
context_window = 100000
price = { input = 0, output = 0 }

[models.unpriced]
provider = "scripted"
context_window = 100000
"""
COSTLY = ["x" * 8000, Call("recall", {"event_id": "none"})]


@pytest.fixture(scope="module")
def corral(tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral"), CONFIG) as running:
        yield running


def refusal(call):
    with pytest.raises(anthropic.BadRequestError) as raised:
        call()
    return raised.value.body["error"]["details"]["error_code"]


def test_all_threads_share_it_and_raising_it_resumes_them(corral):
    session = team(corral, budget=limit(8))
    events = session.turn(plan([start("worker", plan(COSTLY, COSTLY, "Found.")) for _ in range(2)]))
    assert events[-1].stop_reason.type == "budget_reached" and not reports(events)
    assert events[-2].budget.max_list_cost.amount == "8" and int(events[-2].usage.list_cost.amount) >= 8
    assert refusal(lambda: session.send("More.")) == "budget_reached"
    assert refusal(lambda: session.api.update(session.id, budget=limit(7))) == "budget_not_raised"

    assert session.api.update(session.id, budget=limit(500)).status == "running"
    history = session.settle()
    assert history[-1].stop_reason.type == "end_turn" and reports(history) == ["Found.", "Found."]
    assert only(history, "session.updated")[0].budget.max_list_cost.amount == "500"
    assert all(child.status == "idle" for child in children(session))


def test_a_waiting_call_outranks_it_and_answers_and_interrupts_are_taken(corral):
    session = corral.session(corral.agent(tools=[custom_tool("lookup")]), budget=limit(1))
    (call_id,) = session.turn(plan(["x" * 16_000, Call("lookup")]))[-1].stop_reason.event_ids
    events = session.turn({"type": "user.custom_tool_result", "custom_tool_use_id": call_id})
    assert events[-1].stop_reason.type == "budget_reached" and "span.model_request_start" not in kinds(events)
    assert session.turn({"type": "user.interrupt"})[-1].stop_reason.type == "end_turn"
    assert session.api.update(session.id, budget=None).budget is None
    assert refusal(lambda: session.api.update(session.id, budget=limit(100))) == "budget_create_only"
    assert session.turn("Hello.")[-1].stop_reason.type == "end_turn"


def test_a_model_needs_a_price_which_may_be_zero(corral):
    free = corral.session(corral.agent(model="free"), budget=limit(1))
    assert free.turn(plan(COSTLY, COSTLY))[-1].stop_reason.type == "end_turn"
    assert refusal(lambda: team(corral, model="unpriced", budget=limit(100))) == "model_not_budgetable"
    unpriced = corral.agent(model="unpriced")
    assert refusal(lambda: deploy(corral, unpriced, budget=limit(100))) == "model_not_budgetable"
    assert deploy(corral, unpriced, budget=limit(100), extra_body={"model": "free"}).budget

    session = corral.session(corral.agent(multiagent={"type": "multiagent_20261001"}), budget=limit(100))
    assert session.turn(plan(start({"model": "unpriced"}, "Hi.")))[-1].stop_reason.type == "budget_reached"
    assert refusal(lambda: session.api.update(session.id, budget=limit(200))) == "model_not_budgetable"
    session.api.update(session.id, budget=None)
    assert session.settle()[-1].stop_reason.type == "end_turn"


def test_a_grader_that_waits_for_money_is_ended_only_with_a_grade(corral):
    session = corral.session(corral.agent(tools=()), budget=limit(1))
    assert session.turn(outcome(plan("x" * 16_000)))[-1].stop_reason.type == "budget_reached"
    grader = corral.http.get(f"{session.path}/threads", params={"include": "corral"}).json()["data"][-1]
    with pytest.raises(anthropic.BadRequestError, match="is a grader"):
        session.api.threads.archive(grader["id"], session_id=session.id)
    (end,) = only(session.turn({"type": "user.interrupt"}), "span.outcome_evaluation_end")
    assert end.result == "interrupted" and end.outcome_evaluation_start_id

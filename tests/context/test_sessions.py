"""The context of real sessions, through the API."""

import itertools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from corral.testing import Call, Fail, follow_plan, plan
from tests.support.contexts import RULE, frequent_snapshots, get, is_summary, post, seen
from tests.support.server import TOOLSET, Corral, bash, custom_tool, kinds, only, said, wait_for


def noisy(corral, steps, summary="Numbers were listed."):
    """Returns the agent's own requests."""
    requests, numbers = [], itertools.count()

    def script(request):
        if is_summary(request):
            return summary
        requests.append(request)
        return bash(f"echo step-{next(numbers)}; seq 500") if len(requests) <= steps else "Done."

    corral.model.script = script
    return requests


def with_context(corral, tools=(TOOLSET,), model="scripted", **context):
    return corral.session(corral.agent(model, tools, extra_body={"context": context}))


@pytest.mark.parametrize("policy", ["tiered", "recent", "summary", "retrieval"])
def test_a_long_run_stays_in_its_budget_and_a_restart_changes_no_byte(tmp_path, policy):
    with Corral(tmp_path, prepare=frequent_snapshots) as corral:
        requests, session = noisy(corral, 50), with_context(corral, policy=policy, budget_tokens=6000)
        events = session.turn(f"List numbers. {RULE}")
        assert events[-1].stop_reason.type == "end_turn" and only(events, "agent.thread_context_compacted")
        assert all(request.tokens <= 6000 and RULE in request.items[0].text for request in requests)
        assert session.get().usage.input_tokens == sum(request.tokens for request in corral.model.requests)
        before = get(session, "/context")
        corral.crash()
        corral.start()
        assert get(session, "/context") == before


def test_a_provider_that_says_too_long_gets_a_smaller_request(corral):
    requests, session = noisy(corral, 25), corral.session()
    corral.model.context_window = 7000
    events = session.turn("List numbers.")
    assert events[-1].stop_reason.type == "end_turn" and len(requests) == 26
    assert {event.error.retry_status.type for event in only(events, "session.error")} == {"retrying"}


def test_a_budget_learned_from_a_passing_refusal_does_not_lock_the_session(corral):
    corral.model.script = [Fail(400, "prompt is too long"), "Fine."]
    session = corral.session()
    assert only(session.turn("hello"), "session.error")[-1].error.type == "compaction_limit_reached_error"
    assert session.turn("hello")[-1].stop_reason.type == "end_turn"


def test_the_model_can_be_swapped_for_one_with_less_room(corral):
    requests, session = noisy(corral, 15), corral.session()
    session.turn("List numbers.")
    changes = {"model": "scripted-chat", "context": {"budget_tokens": 5000}}
    assert session.api.update(session.id, extra_body={"agent": changes}).agent.model.id == "scripted-chat"
    session.turn("Go on.")
    assert requests[-1].protocol == "openai" and requests[-1].tokens < 5000 < requests[-2].tokens


@pytest.mark.parametrize("summary", ["The answer was 42.", " ", Fail(400, "No.")])
def test_compacting_on_request_passes_instructions_on_and_survives_a_bad_summary(corral, summary):
    noisy(corral, 3, summary)
    session = corral.session()
    session.turn(RULE)
    compacted = post(session, "/compact", instructions="Keep the answer.")
    assert "Keep the answer." in seen(corral) and (compacted["summary_fault"] is None) == (
        summary == "The answer was 42."
    )
    assert kinds(session.history())[-1] == "agent.thread_context_compacted" and session.get().status == "idle"
    session.turn("Go on.")
    assert RULE in seen(corral) and "echo step-2" in seen(corral) and "\n499\n" not in seen(corral)


def test_compacting_a_session_with_nothing_in_it_calls_no_model(corral):
    assert post(corral.session(), "/compact")["through"] is None and not corral.model.requests


def test_a_request_from_outside_waits_for_a_safe_boundary(corral):
    replying, session = threading.Event(), corral.session()
    steps = iter([bash("echo first-result"), "Done."])
    corral.model.script = lambda request: "Notes." if is_summary(request) else replying.wait(30) and next(steps)
    session.send("Work.")
    wait_for(lambda: corral.model.requests)
    compacting = threading.Thread(target=post, args=(session, "/compact"))
    compacting.start()
    wait_for(lambda: get(session, "/events", include="corral")["data"][-1]["type"] == "corral.compaction_requested")
    replying.set()
    compacting.join()
    order = [kind for kind in kinds(session.settle()) if kind.startswith("agent.")]
    assert order == ["agent.tool_use", "agent.tool_result", "agent.thread_context_compacted", "agent.message"]


@contextmanager
def being_compacted(corral):
    """Yields an idle session whose summary is being written, and the future answer to its `/compact`."""
    summarising, finish = threading.Event(), threading.Event()

    def script(request):
        if is_summary(request):
            summarising.set()
            finish.wait(30)
        return "Words."

    corral.model.script, session = script, corral.session()
    session.turn("hello")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(corral.http.post, session.path + "/compact")
        assert summarising.wait(30)
        try:
            yield session, answer
        finally:
            finish.set()


def test_a_model_chosen_during_a_compaction_takes_the_next_turn(corral):
    with being_compacted(corral) as (session, answer):
        session.api.update(session.id, extra_body={"agent": {"model": "scripted-chat"}})
        session.send("Go on.")
    session.settle()
    assert answer.result().status_code == 200 and corral.model.requests[-1].protocol == "openai"


@pytest.mark.parametrize(("ending", "status"), [("archive", 400), ("delete", 404)])
def test_a_compaction_that_its_session_does_not_outlive_is_not_called_queued(corral, ending, status):
    with being_compacted(corral) as (session, answer):
        getattr(session.api, ending)(session.id)
        assert answer.result().status_code == status


def test_pins_and_exclusions_are_applied_listed_and_lifted(corral_on_each_database):
    corral = corral_on_each_database
    session = corral.session()
    (result,) = session.do(bash("echo poison-$((6*7))"))
    old = post(session, "/pins", text="Use port 81.")
    new = post(session, "/pins", text="Use port 82.", supersedes=old["id"])
    exclusion = post(session, "/exclusions", event_ids=[result.id])
    assert (get(session, "/pins")["data"], get(session, "/exclusions")["data"]) == ([new], [exclusion])
    session.turn("Go on.")
    assert "port 82" in seen(corral) and "port 81" not in seen(corral) and "poison-42" not in seen(corral)
    for path in (f"/pins/{new['id']}", f"/exclusions/{exclusion['id']}"):
        assert [corral.http.delete(session.path + path).status_code for _ in range(2)] == [200, 404]
    session.turn("Go on.")
    assert "port 8" not in seen(corral) and "poison-42" in seen(corral)


def test_a_bad_request_names_what_is_wrong(corral):
    session = corral.session()
    events = session.turn("hello")
    refusals = {
        "no event 'sevt_0'": ("/exclusions", {"event_ids": ["sevt_0"]}),
        "the model never sees": ("/exclusions", {"event_ids": [events[0].id]}),
        "supersedes: ": ("/pins", {"text": "x", "supersedes": "sevt_0"}),
        "text: ": ("/pins", {"text": " "}),
        "policies are: tiered": ("", {"agent": {"context": {"policy": "teired"}}}),
        "unheard-of": ("", {"agent": {"model": "unheard-of"}}),
    }
    for reason, (path, body) in refusals.items():
        response = corral.http.post(session.path + path, json=body)
        assert response.status_code == 400 and reason in response.json()["error"]["message"]


def test_excluding_a_message_that_the_provider_rejects_makes_the_session_usable(corral):
    corral.model.script = lambda request: Fail(400, "No.") if "cursed" in str(request.texts("user")) else "Fine."
    session = corral.session()
    cursed = only(session.turn("cursed"), "user.message")[0]
    assert session.turn("hello")[-1].stop_reason.type == "retries_exhausted"
    post(session, "/exclusions", event_ids=[cursed.id])
    assert session.turn("hello")[-1].stop_reason.type == "end_turn"


def test_clearing_keeps_the_files_and_the_pins(corral):
    session = corral.session()
    session.do(bash("echo kept > a; echo noise"))
    post(session, "/pins", text=RULE)
    post(session, "/clear")
    assert said(session.do(bash("cat a"))[0]).strip() == "kept"
    assert RULE in seen(corral) and "noise" not in seen(corral)


def test_the_inspector_shows_what_a_past_request_held(corral):
    session = corral.session(corral.agent(system="Be brief."))
    first, _ = session.do(bash("echo one"), bash("echo two"))
    post(session, "/exclusions", event_ids=[first.id])
    starts = only(session.history(), "span.model_request_start")
    then, sent = get(session, "/context", at=first.id), corral.model.requests[1]
    assert then == get(session, "/context", at=starts[1].id) and then["request_id"] == starts[1].id
    assert [part["name"] for part in then["parts"] if part["kind"] == "tool"] == sent.tools
    assert [part["text"] for part in then["parts"] if part["kind"] != "call" and part["kind"] != "tool"] == [
        sent.system,
        *sent.texts("user"),
        *sent.results,
    ]
    assert then["tokens"] == sum(part["tokens"] for part in then["parts"]) == pytest.approx(sent.tokens, rel=0.1)
    now = get(session, "/context")
    assert [(each["first_event_id"], each["reason"]) for each in now["left_out"]] == [(first.id, "excluded")]
    assert now["health"]["status"] == "good" and get(corral.session(), "/context")["tokens"] == 0


def test_the_goal_state_is_merged_kept_through_compaction_and_checked_against_the_files(corral):
    session = corral.session()
    decision = {"text": "Round half to even.", "status": "settled"}
    updates = [{"objective": "Fix VAT.", "sources": ["tax.md"]}, {"decisions": [decision]}, {"objectiv": "typo"}]
    session.do(*(Call("update_state", each) for each in updates), Call("update_state", {"next_step": "x" * 100_000}))
    assert "objectiv: unknown field" in corral.model.requests[-1].results[2] and "Not saved" in seen(corral)
    assert not only(session.history(), "agent.tool_use")
    state = get(session, "/state")
    assert (state["objective"], state["decisions"], state["next_step"]) == ("Fix VAT.", [decision], "")
    session.do(bash("echo new > tax.md"))
    assert get(session, "/context")["health"]["signals"]["changed_sources"]["tripped"]
    corral.model.script = lambda request: "Fine."
    post(session, "/compact")
    session.turn("Go on.")
    assert '"decisions":[{"text":"Round half to even.","status":"settled"}]' in seen(corral)


def test_the_models_own_rewind_drops_a_dead_end_and_keeps_its_note(corral):
    rewind = Call("rewind", {"steps": 2, "note": "The cache is not the cause."})
    corral.model.script = [bash("echo good"), bash("echo dead > a"), bash("echo dead"), rewind, bash("cat a"), "Done."]
    session = corral.session(corral.agent(extra_body={"context": {"tools": ["rewind"]}}))
    session.turn("Work.")
    after = corral.model.requests[4]
    assert [text.strip() for text in after.results] == ["good"] and "not the cause" in after.items[-1].text
    assert corral.model.requests[5].results[-1].strip() == "dead" and "update_state" not in after.tools


def test_ask_user_shows_as_a_message_and_ends_the_turn(corral):
    session = corral.session(corral.agent(tools=[], extra_body={"context": {"tools": ["ask_user"]}}))
    events = session.turn(plan(Call("ask_user", {"question": "Which year?"})))
    assert [said(event) for event in only(events, "agent.message")] == ["Which year?"]
    assert events[-1].stop_reason.type == "end_turn" and len(corral.model.requests) == 1
    session.turn("2025")
    assert [item.kind for item in corral.model.requests[-1].items] == ["user", "call", "result", "user"]


def test_a_loop_is_stopped_with_its_own_error(corral):
    corral.model.script = lambda request: bash("false")
    session = corral.session()
    events = session.turn("Work.")
    assert only(events, "session.error")[0].error.type == "tool_use_limit_reached_error"
    assert len(only(events, "agent.tool_result")) == 8 and "You are in a loop" in seen(corral)
    corral.model.script = follow_plan
    assert session.turn("Stop that.")[-1].stop_reason.type == "end_turn"


def test_tools_that_alone_exceed_the_budget_are_named(corral):
    session = with_context(corral, [custom_tool("big", description="word " * 2000)], budget_tokens=1000)
    error = only(session.turn("hello"), "session.error")[0].error
    assert error.type == "compaction_limit_reached_error" and "tools 2," in error.message and not corral.model.requests


def add_to_path():
    sys.path.append(os.environ["PLUGINS"])


def test_an_installed_package_can_add_a_policy(tmp_path):
    (info := tmp_path / "plugins" / "amnesia-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: amnesia\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[corral.context_policies]\namnesia = amnesia:policy\n")
    source = "from corral import ContextPlan\n\ndef policy(load):\n    return ContextPlan(keep_steps=1)\n"
    (info.parent / "amnesia.py").write_text(source)
    with Corral(tmp_path, prepare=add_to_path, PLUGINS=str(info.parent)) as corral:
        requests = noisy(corral, 12)
        with_context(corral, policy="amnesia", budget_tokens=6000).turn("List numbers.")
    assert [len(request.results) for request in requests].count(1) >= 2

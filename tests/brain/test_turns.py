"""Turns as a client of the official SDK sees them."""

import threading

import anthropic
import pytest

from corral.testing import Call, Fail, Pause, Stop, Thought, follow_plan, plan
from tests.support.server import TOOLSET, Corral, bash, custom_tool, kinds, message, only, said, wait_for

RUN = ["session.status_running", "session.thread_status_running"]
IDLE = ["session.thread_status_idle", "session.usage", "session.status_idle"]
INTERRUPT = {"type": "user.interrupt"}
ASKING = {**TOOLSET, "configs": [{"name": "bash", "permission_policy": {"type": "always_ask"}}]}
MODELS = ["scripted", "scripted-chat", "scripted-responses"]


def request(*inside):
    return ["span.model_request_start", *inside, "span.model_request_end"]


def result(call_id, text="answer", **more):
    content = [{"type": "text", "text": text}]
    return {"type": "user.custom_tool_result", "custom_tool_use_id": call_id, "content": content, **more}


def confirm(call_id, verdict="allow", **more):
    return {"type": "user.tool_confirmation", "tool_use_id": call_id, "result": verdict, **more}


def test_a_turn_with_a_tool_has_the_documented_order(corral_on_each_database):
    session = corral_on_each_database.session()
    events = session.turn(plan([Thought("Hm."), "Looking.", bash("echo hi")]))
    first = request("agent.thinking", "agent.message", "agent.tool_use")
    assert kinds(events) == [*RUN, "user.message", *first, "agent.tool_result", *request("agent.message"), *IDLE]
    assert session.history() == events
    (use,), (done,) = only(events, "agent.tool_use"), only(events, "agent.tool_result")
    assert (use.evaluated_permission, use.evaluation.type, done.tool_use_id) == ("allow", "always_allow", use.id)
    assert session.get().status == "idle"


def test_usage_and_cost_add_up(corral):
    session = corral.session(corral.agent(tools=[], system="x" * 40_000))
    events = session.turn("one") + session.turn("two")
    spans = [event.model_usage for event in only(events, "span.model_request_end")]
    usage = session.get().usage
    assert usage.input_tokens == sum(span.input_tokens for span in spans) > 20_000
    assert usage.output_tokens == sum(span.output_tokens for span in spans) > 0
    assert only(events, "session.usage")[-1].usage.to_dict() == usage.to_dict()
    dollars = (usage.input_tokens * 3 + usage.output_tokens * 15) / 1e6
    assert usage.list_cost.amount == str(round(dollars * 100))
    assert corral.http.get(session.path + "?include=corral").json()["corral"]["cost_usd"] == pytest.approx(dollars)


@pytest.mark.parametrize("model", MODELS)
def test_a_restart_changes_no_byte_of_the_prefix(corral, model):
    session = corral.session(corral.agent(model, tools=[TOOLSET, custom_tool("z")]))
    unsorted = Call("bash", {"timeout_ms": 9000, "command": "true"})
    session.do([Thought("Why not."), "So:", unsorted, Thought("And."), bash("echo 2")], ["  \n", bash("echo 3")])
    before = corral.model.requests[-1]
    corral.crash()
    corral.start()
    session.turn("more")
    after = corral.model.requests[-1]
    assert (after.system, after.body["tools"]) == (before.system, before.body["tools"])
    assert after.items[: len(before.items)] == before.items
    assert list(next(item for item in after.items if item.kind == "call").input) == ["timeout_ms", "command"]


def test_calls_of_one_reply_keep_their_order_where_it_matters(corral):
    write = Call("write", {"file_path": "/workspace/a.sh", "content": "echo ran"})
    session = corral.session()
    session.do([bash("sleep 0.2; echo old > a.sh"), write, bash("sh a.sh"), Call("read", {"file_path": "a.sh"})])
    assert [text.strip() for text in corral.model.requests[-1].results[2:]] == ["ran", "echo ran"]


def test_a_message_during_the_last_step_is_answered_before_idle(corral):
    release = threading.Event()
    corral.model.script = lambda request: release.wait(30) and f"Heard {len(request.texts('user'))}."
    session = corral.session(corral.agent(tools=[]))
    session.send("first")
    wait_for(lambda: corral.model.requests)
    (queued,) = session.send("second")
    assert queued.processed_at is None and session.history()[-1] == queued
    release.set()
    history = session.settle()
    assert [said(event) for event in only(history, "agent.message")] == ["Heard 1.", "Heard 2."]
    assert len(only(history, "session.status_idle")) == 1
    assert [event.id for event in only(history, "user.message") if event.processed_at][-1] == queued.id


def test_concurrent_sends_make_one_loop(corral_on_each_database):
    session = corral_on_each_database.session()
    senders = [threading.Thread(target=session.send, args=(f"message {n}",)) for n in range(12)]
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.join()
    history = session.settle()
    spans = [kind for kind in kinds(history) if kind.startswith("span.")]
    assert spans == request() * (len(spans) // 2)
    assert sorted(corral_on_each_database.model.requests[-1].texts("user")) == sorted(f"message {n}" for n in range(12))


def test_twelve_custom_calls_answered_one_by_one_and_twice(corral):
    session = corral.session(corral.agent(tools=[custom_tool("ask")]))
    events = session.turn(plan([Call("ask", {"n": n}) for n in range(12)]))
    ids = [event.id for event in only(events, "agent.custom_tool_use")]
    assert events[-1].stop_reason.event_ids == ids
    with pytest.raises(anthropic.BadRequestError, match=rf"waiting on responses to events \[{ids[0]}"):
        session.send("too early")
    for n in range(11, 0, -1):
        events = session.turn(result(ids[n], f"answer {n}"))
        assert kinds(events) == ["user.custom_tool_result", *IDLE] and events[-1].stop_reason.event_ids == ids[:n]
        assert session.send(result(ids[n], "again"))[0].id == events[0].id
    events = session.turn(result(ids[0], "answer 0"))
    assert kinds(events) == ["user.custom_tool_result", *RUN, *request("agent.message"), *IDLE]
    assert corral.model.requests[-1].results == [f"answer {n}" for n in range(12)]
    assert len(only(session.history(), "user.custom_tool_result")) == 12


def test_a_repeated_answer_does_not_let_a_message_into_a_session_that_still_waits(corral):
    session = corral.session(corral.agent(tools=[custom_tool("ask")]))
    first, second = session.turn(plan([Call("ask"), Call("ask")]))[-1].stop_reason.event_ids
    session.turn(result(first))
    with pytest.raises(anthropic.BadRequestError, match=rf"waiting on responses to events \[{second}\]"):
        session.send(result(first), "too early")
    assert session.get().status == "idle"


def test_a_call_that_is_allowed_after_a_question_runs_in_a_running_session(corral):
    session = corral.session(corral.agent(tools=[ASKING], extra_body={"context": {"tools": ["ask_user"]}}))
    (call_id,) = session.turn(plan([Call("ask_user", {"question": "Why?"}), bash("true")]))[-1].stop_reason.event_ids
    assert kinds(session.turn(confirm(call_id))) == ["user.tool_confirmation", *RUN, "agent.tool_result", *IDLE]


def test_a_custom_call_can_be_answered_while_another_call_runs(corral):
    session = corral.session(corral.agent(tools=[TOOLSET, custom_tool("ask")]))
    session.send(plan([bash("sleep 1"), Call("ask")]))
    (call,) = wait_for(lambda: only(session.history(), "agent.custom_tool_use"))
    session.send(result(call.id))
    assert [event.stop_reason.type for event in only(session.settle(), "session.status_idle")] == ["end_turn"]


def test_always_ask_runs_a_call_only_once_it_is_allowed(corral):
    session = corral.session(corral.agent(tools=[ASKING]))
    events = session.turn(plan([bash("echo yes > a"), bash("echo no > b"), Call("glob", {"pattern": "*"})]))
    allowed, denied = events[-1].stop_reason.event_ids
    assert not only(events, "agent.tool_result")
    events = session.turn(confirm(allowed), confirm(denied, "deny", deny_message="not today"))
    assert kinds(events)[:4] == ["user.tool_confirmation"] * 2 + RUN
    _, refusal, listing = corral.model.requests[-1].results
    assert "not today" in refusal and listing.split() == ["/workspace/a"]
    with pytest.raises(anthropic.BadRequestError, match="already answered"):
        session.send(confirm(denied))


def test_an_asked_custom_call_needs_its_confirmation_and_then_its_result(corral):
    session = corral.session(corral.agent(tools=[custom_tool("pay", permission_policy={"type": "always_ask"})]))
    first, second = session.turn(plan([Call("pay"), Call("pay")]))[-1].stop_reason.event_ids
    with pytest.raises(anthropic.BadRequestError, match="tool_confirmation first"):
        session.send(result(first))
    events = session.turn(confirm(first), confirm(second, "deny"), result(second, "ignored"))
    assert events[-1].stop_reason.event_ids == [first]
    session.turn(result(first, "paid"))
    paid, refused = corral.model.requests[-1].results
    assert paid == "paid" and "denied" in refused


def test_a_bad_answer_refuses_the_whole_batch(corral):
    session = corral.session(corral.agent(tools=[TOOLSET, custom_tool("ask")]))
    events = session.turn(plan([bash("true"), Call("ask")]))
    built_in, custom = only(events, "agent.tool_use")[0].id, events[-1].stop_reason.event_ids[0]
    wrong = {
        "not a tool call": result("toolu_1"),
        "not a custom tool": result(built_in),
        "did not ask": confirm(custom),
        "only for self-hosted": {"type": "user.tool_result", "tool_use_id": built_in},
        "no thread": {**INTERRUPT, "session_thread_id": "sthr_1"},
    }
    for reason, event in wrong.items():
        with pytest.raises(anthropic.APIStatusError, match=reason):
            session.send(result(custom), event)
    assert session.history() == events


def test_an_interrupt_gives_each_parallel_call_exactly_one_result(corral):
    session = corral.session(corral.agent(tools=[TOOLSET, custom_tool("ask")]))
    session.send(plan([bash("echo begun | tee begun; sleep 100"), bash("touch never"), Call("ask")]))
    wait_for(lambda: corral.written("begun"))
    events = session.turn(INTERRUPT)
    events = events[kinds(events).index("span.model_request_end") + 1 :]
    assert sorted(kinds(events[:3])) == ["agent.tool_result", "agent.tool_result", "user.custom_tool_result"]
    assert all(event.is_error and "nterrupt" in said(event) for event in events[:3])
    assert kinds(events[3:]) == ["user.interrupt", *IDLE] and events[-1].stop_reason.type == "end_turn"
    assert "never" not in said(session.do(bash("ls"))[0])


def test_an_interrupt_cuts_off_the_model_and_a_message_beside_it_starts_a_turn(corral):
    session = corral.session(corral.agent(tools=[]))
    with session.api.events.stream(session.id, event_deltas=["agent.message"]) as stream:
        session.send(plan(["Half a", Pause()]))
        next(event for event in stream if event.type == "event_delta")
    corral.model.script = lambda request: "Fine."
    session.send(INTERRUPT, "never mind")
    history = session.settle()
    second_turn = [*RUN, "user.message", *request("agent.message"), *IDLE]
    assert kinds(history) == [*RUN, "user.message", *request(), "user.interrupt", *IDLE, *second_turn]
    assert only(history, "span.model_request_end")[0].model_usage.input_tokens > 0


def test_an_interrupt_ends_a_wait_for_the_client_and_does_nothing_to_a_finished_turn(corral):
    session = corral.session(corral.agent(tools=[ASKING]))
    session.turn(plan(bash("true")))
    events = session.turn(INTERRUPT)
    assert kinds(events) == ["agent.tool_result", "user.interrupt", *IDLE]
    session.send(INTERRUPT)
    wait_for(lambda: session.history()[-1].processed_at)
    assert kinds(session.history()[-2:]) == ["session.status_idle", "user.interrupt"]
    assert session.get().status == "idle"


@pytest.mark.parametrize("trouble", [[Fail(529)], ["Half a", Fail(529)], ["Half a", Stop("disconnect")]])
def test_a_failed_request_is_retried_in_plain_sight_with_no_text_doubled(corral, trouble):
    corral.model.script = [trouble, "Whole."]
    events = corral.session().turn("hello")
    retry = ["session.error", "session.thread_status_rescheduled", "session.status_rescheduled", *RUN]
    assert kinds(events) == [*RUN, "user.message", *request(), *retry, *request("agent.message"), *IDLE]
    assert only(events, "session.error")[0].error.retry_status.type == "retrying"
    assert said(only(events, "agent.message")[0]) == "Whole."


@pytest.mark.parametrize(
    ("failure", "kind", "attempts"),
    [(Fail(429, "Slow down", 0), "model_rate_limited_error", 7), (Fail(400, "Bad"), "model_request_failed_error", 1)],
)
def test_spent_retries_end_the_turn_and_leave_the_session_usable(corral, failure, kind, attempts):
    corral.model.script = lambda request: failure
    session = corral.session()
    events = session.turn("hello")
    error = only(events, "session.error")[-1].error
    assert (error.type, error.retry_status.type) == (kind, "exhausted") and failure.message in error.message
    assert (events[-1].stop_reason.type, len(corral.model.requests)) == ("retries_exhausted", attempts)
    corral.model.script = follow_plan
    assert session.turn("again")[-1].stop_reason.type == "end_turn"


def test_an_interrupt_ends_a_backoff(corral):
    corral.model.script = [Fail(429, retry_after=200)]
    session = corral.session()
    session.send("hello")
    wait_for(lambda: session.get().status == "rescheduling")
    assert session.turn(INTERRUPT)[-1].stop_reason.type == "end_turn"


def test_a_turn_that_keeps_killing_its_server_ends_with_an_error(corral):
    corral.model.script = lambda request: Pause()
    session = corral.session()
    session.send("hello")
    for attempt in range(1, 6):
        wait_for(lambda attempt=attempt: len(corral.model.requests) == attempt)
        corral.crash()
        corral.start()
    history = session.settle()
    assert "5 times in a row" in only(history, "session.error")[-1].error.message
    corral.model.script = follow_plan
    assert session.turn("again")[-1].stop_reason.type == "end_turn"


@pytest.mark.parametrize("model", MODELS)
def test_calls_that_cannot_run_are_explained_to_the_model(corral, model):
    session = corral.session(corral.agent(model, tools=[{**TOOLSET, "configs": [{"name": "grep", "enabled": False}]}]))
    cut_off = [Call("bash", '{"command": "touch made'), Stop("length")]
    results = session.do(Call("grep", {"pattern": "x"}), Call("bash", "[1]"), cut_off, bash("ls"))
    assert [bool(each.is_error) for each in results] == [True, True, True, False]
    assert "no tool named 'grep'" in said(results[0]) and "made" not in said(results[3])
    disabled = only(session.history(), "agent.tool_use")[0]
    assert (disabled.evaluated_permission, disabled.evaluation) == ("deny", None)


def test_a_reply_cut_off_by_the_token_limit_is_continued_but_not_for_ever(corral):
    corral.model.script = [["One", Stop("length")], "two."]
    session = corral.session()
    assert [said(event) for event in only(session.turn("count"), "agent.message")] == ["One", "two."]
    corral.model.script = lambda request: ["more", Stop("length")]
    assert "max_output_tokens" in only(session.turn("again"), "session.error")[0].error.message


def test_a_refusal_and_an_empty_reply_end_the_turn_and_no_more(corral):
    corral.model.script = [[bash("touch made"), Stop("refusal")], [], "Back."]
    session = corral.session()
    events = session.turn("one")
    assert (events[-1].stop_reason.type, events[-1].stop_details.type) == ("refusal", "refusal")
    assert only(events, "agent.tool_result")[0].is_error
    assert session.turn("two")[-1].stop_reason.type == "end_turn"
    assert said(only(session.turn(" "), "agent.message")[0]) == "Back."


def test_a_system_message_joins_the_conversation_and_leaves_the_prompt_alone(corral):
    session = corral.session(corral.agent(tools=[], system="The prompt."))
    system = {"type": "system.message", "content": [{"type": "text", "text": "Answer in French."}]}
    for batch in ([system], [system, message("hi")], [INTERRUPT, system]):
        with pytest.raises(anthropic.BadRequestError, match="must come last"):
            session.send(*batch)
    session.turn("hi", system)
    seen = corral.model.requests[-1]
    assert seen.system == "The prompt." and "Answer in French." in seen.items[-1].text


def test_an_agent_without_tools_starts_no_sandbox(corral):
    corral.session(corral.agent(tools=[])).turn("hello")
    corral.session().turn("hello")
    assert not list(corral.data.glob("sandboxes/wrkspc_*/*/workspace"))
    assert corral.model.requests[0].tools == [] and corral.model.requests[1].tools


def test_fast_mode_is_charged_at_its_own_price(tmp_path):
    prices = "price = { input = 1, output = 0 }\nfast_price = { input = 6, output = 0 }"
    with Corral(
        tmp_path, f'[models.quick]\nprovider = "scripted"\ncontext_window = 9000\nfast = true\n{prices}'
    ) as corral:
        session = corral.session(corral.agent({"id": "quick", "speed": "fast"}, tools=[]))
        session.turn("hello")
        charged = corral.http.get(session.path + "?include=corral").json()["corral"]["cost_usd"]
        assert charged == pytest.approx(session.get().usage.input_tokens * 6 / 1e6)

"""Rewind, fork and handoff."""

import threading

import anthropic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.store.lineage import stretches
from corral.testing import Call, Fail, Pause, follow_plan, plan
from tests.support.contexts import RULE, frequent_snapshots, get, is_summary, post, seen
from tests.support.server import TOOLSET, Corral, Session, bash, custom_tool, kinds, only, said, wait_for
from tests.support.teams import children, reports, start


def files(session):
    return said(session.do(bash("cd /workspace; echo; grep -r . | sort | xargs"))[0]).splitlines()[-1]


def branch(session, how, **body):
    return Session(session.corral, post(session, how, **body)["id"])


def messages(session):
    return only(session.history(), "user.message")


@given(st.lists(st.none() | st.floats(0, 1), max_size=30))
def test_the_stretches_in_effect_are_the_history_that_each_rewind_went_back_to(happenings):
    histories, rewinds = [[]], []
    for seq, rewind in enumerate(happenings, 1):
        undone_from = seq if rewind is None else 1 + int(rewind * (seq - 1))
        rewinds += [] if rewind is None else [(seq, undone_from)]
        histories.append([*histories[undone_from - 1], seq])
    for upto, history in enumerate(histories):
        assert [seq for stretch in stretches(rewinds, upto) for seq in stretch] == history


def test_a_rewind_restores_context_and_files_and_can_be_undone(tmp_path, database_url):
    with Corral(tmp_path, database=database_url, prepare=frequent_snapshots) as corral:
        session = corral.session()
        session.do(bash("echo one > a; echo safe > b"))
        session.do(bash("echo wrong-turn > a; rm b"), *(bash(f"echo {n} > c") for n in range(6)))
        before = session.history()
        rewind = post(session, "/rewind", before_event_id=messages(session)[1].id)
        assert rewind["not_undone"]["cost_usd"] > 0 and session.history() == before
        corral.crash()
        corral.start()
        assert files(session) == "a:one b:safe" and "wrong-turn" not in seen(corral)
        post(session, "/rewind", before_event_id=rewind["id"])
        assert files(session) == "a:wrong-turn c:5" and "wrong-turn" in seen(corral)
        assert len(corral.model.requests[-1].results) == 9


def test_a_rewind_can_cut_between_steps_and_leave_the_files(corral):
    session = corral.session()
    session.do(bash("echo one > a"), bash("echo two > a; cd /tmp"))
    post(session, "/rewind", before_event_id=only(session.history(), "span.model_request_start")[1].id, files=False)
    assert session.get().status == "idle"
    assert said(session.do(bash("echo; cat a"))[0]).splitlines()[-1] == "two"
    assert len(corral.model.requests[-1].results) == 2


def test_a_bad_cut_is_refused_with_the_nearest_valid_choice(corral):
    session = corral.session()
    events = session.turn(plan([bash("true"), bash("true")]))
    start, message = only(events, "span.model_request_start")[0], messages(session)[0]
    inside = [event.id for event in events if event.type in ("agent.tool_use", "agent.tool_result")]
    for path, more in (("/rewind", {}), ("/fork", {}), ("/handoff", {"goal": "Go."})):
        for event_id, nearest in (*((each, start.id) for each in inside), ("sevt_0", message.id)):
            response = corral.http.post(session.path + path, json={"before_event_id": event_id, **more})
            assert response.status_code == 400 and nearest in response.json()["error"]["message"]
    session.send(plan(Pause()))
    assert "while it is running" in corral.http.post(session.path + "/rewind", json={"before_event_id": start.id}).text


def test_rewinding_a_session_that_waits_closes_its_calls_and_lists_them(corral):
    session = corral.session(corral.agent(tools=[custom_tool("pay")]))
    (call_id,) = session.turn(plan(Call("pay")))[-1].stop_reason.event_ids
    rewind = post(session, "/rewind", before_event_id=messages(session)[0].id)
    assert rewind["not_undone"]["calls"] == [{"event_id": call_id, "tool": "pay"}]
    session.send({"type": "user.custom_tool_result", "custom_tool_use_id": call_id})
    session.turn("hello")
    assert seen(corral) == "hello"


def test_a_refused_rewind_does_not_start_a_queued_message(corral):
    replying, session = threading.Event(), corral.session(corral.agent(tools=[custom_tool("pay")]))
    corral.model.script = lambda request: replying.wait(30) and Call("pay")
    session.send("first")
    wait_for(lambda: corral.model.requests)
    (queued,) = session.send("second")
    replying.set()
    before = session.settle()
    response = corral.http.post(session.path + "/rewind", json={"before_event_id": messages(session)[0].id})
    assert response.status_code == 400 and session.history() == before and queued.id in response.text


def test_rewinding_to_before_a_compaction_undoes_it(corral):
    corral.model.script = lambda request: "Notes." if is_summary(request) else "The long answer."
    session = corral.session(corral.agent(tools=[]))
    session.turn("hello")
    post(session, "/compact")
    post(session, "/rewind", before_event_id=only(session.history(), "agent.thread_context_compacted")[0].id)
    session.turn("Go on.")
    assert "The long answer." in seen(corral) and "Notes." not in seen(corral)


def test_a_fork_shares_the_past_and_nothing_after(corral_on_each_database):
    corral = corral_on_each_database
    parent = corral.session()
    parent.do(bash("echo past > a"))
    history = parent.history()
    fork = branch(
        parent, "/fork", agent={"type": "agent_with_overrides", "id": parent.get().agent.id, "model": "scripted-chat"}
    )
    assert [event.id for event in fork.history()] == [event.id for event in history]
    (thread,) = corral.beta.sessions.threads.list(fork.id)
    assert only(fork.history(), "session.thread_status_idle")[0].session_thread_id == thread.id
    assert (fork.get().status, fork.get().usage.input_tokens) == ("idle", 0)
    fork.do(bash("echo fork > b"))
    assert corral.model.requests[-1].protocol == "openai" and parent.history() == history and files(parent) == "a:past"
    parent.api.delete(parent.id)
    assert files(fork) == "a:past b:fork"


def test_a_fork_of_a_running_session_starts_idle_before_the_open_step(corral):
    parent = corral.session()
    parent.send(plan(bash("echo one > a"), bash("touch begun; sleep 100")))
    wait_for(lambda: corral.written("begun"))
    fork = branch(parent, "/fork")
    assert kinds(fork.history())[-1] == "session.status_idle" and len(only(fork.history(), "agent.tool_use")) == 1
    assert said(fork.do(bash("echo; ls /workspace"))[0]).splitlines()[-1] == "a"
    assert parent.get().status == "running"


def test_a_fork_keeps_what_its_parent_had_rewound_out_of_view(corral):
    parent = corral.session(corral.agent(tools=[]))
    parent.turn("first")
    parent.turn("wrong")
    post(parent, "/rewind", before_event_id=messages(parent)[1].id)
    branch(parent, "/fork").turn("second")
    assert corral.model.requests[-1].texts("user") == ["first", "second"]


def test_a_fork_can_have_another_environment_unless_that_is_archived(corral):
    session, other = corral.session(), corral.environment()
    assert branch(session, "/fork", environment_id=other.id).get().environment_id == other.id
    corral.beta.environments.archive(other.id)
    assert "is archived" in corral.http.post(session.path + "/fork", json={"environment_id": other.id}).text


def test_a_repeated_fork_makes_one_session(corral):
    path, headers = corral.session().path + "/fork", {"idempotency-key": "once"}
    assert len({corral.http.post(path, headers=headers).json()["id"] for _ in range(2)}) == 1


@pytest.mark.parametrize("summary", ["A plan was written.", Fail(400, "No.")])
def test_a_handoff_from_an_earlier_point_carries_state_and_later_failures(corral, summary):
    corral.model.script = lambda request: summary if is_summary(request) else follow_plan(request)
    old = corral.session(corral.agent(tools=[TOOLSET]))
    old.do(bash("echo steps > plan-v2.md; seq 70001 71000"), Call("update_state", {"constraints": ["No downtime."]}))
    post(old, "/pins", text=RULE)
    later = Call("update_state", {"known_failures": ["Locks time out."]})
    old.do(bash("echo later > later.md; echo deadlock-$((6*7)); false"), later)
    new = branch(old, "/handoff", goal="Carry out the migration.", before_event_id=messages(old)[1].id)
    assert (new.get().status, new.history()) == ("idle", [])
    assert files(new) == "plan-v2.md:steps"
    wanted = (
        RULE,
        "Carry out the migration.",
        "- /workspace/plan-v2.md",
        "No downtime.",
        "deadlock-42",
        "Locks time out.",
    )
    assert all(part in seen(corral) for part in wanted) and "70500" not in seen(corral)
    assert ("A plan was written." in seen(corral)) == isinstance(summary, str)
    assert get(new, "/state")["objective"] == "Carry out the migration."


def test_an_archived_session_can_be_forked_but_not_rewound(corral):
    session = corral.session()
    session.do(bash("echo kept > a"))
    session.api.archive(session.id)
    assert files(branch(session, "/fork")) == "a:kept"
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        corral.sdk.post(session.path + "/rewind", body={"before_event_id": messages(session)[0].id}, cast_to=object)


def test_a_lead_is_told_of_a_child_whose_report_was_still_on_its_way_at_the_cut(shared_corral):
    corral, roster = shared_corral, {"type": "coordinator", "agents": [{"type": "self"}]}
    session = corral.session(corral.agent(tools=[custom_tool("lookup")], multiagent=roster))
    events = session.turn(plan([start("self", "Look."), Call("lookup")]))
    (child,) = children(session)
    assert not reports(events) and child.status == "idle"

    (call_id,) = events[-1].stop_reason.event_ids
    events = session.turn({"type": "user.custom_tool_result", "custom_tool_use_id": call_id})
    cut = {"before_event_id": only(events, "agent.thread_message_received")[0].id}
    fork = corral.http.post(f"{session.path}/fork", json=cut).json()
    assert f"nothing more: {child.id}" in corral.http.get(f"/v1/sessions/{fork['id']}/context").text

    events = session.turn(plan([start("self", "Look again."), Call("lookup")]))
    rewound = corral.http.post(f"{session.path}/rewind", json={"before_event_id": only(events, "user.message")[0].id})
    assert rewound.is_success, "a queued report is no reason to refuse"

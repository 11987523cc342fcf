import threading

import anthropic
import pytest

from corral.testing import Call, Fail, Pause, Stop, follow_plan, plan
from tests.support.server import TOOLSET, bash, custom_tool, kinds, only, said, wait_for
from tests.support.teams import children, log_of, own_results, reports, start, team

ASKING = {**TOOLSET, "default_config": {"permission_policy": {"type": "always_ask"}}}


def test_a_child_shares_files_and_gives_back_only_its_report(shared_corral):
    session = team(shared_corral)
    task = plan(bash("echo deep-$((40+2)) | tee found"), "It is in the file.")
    events = session.turn("lead-only " + plan(start("worker", task)))

    primary, child = session.api.threads.list(session.id)
    assert (child.parent_thread_id, child.agent.name, child.status) == (primary.id, "worker", "idle")
    assert kinds(events).count("session.status_idle") == kinds(events).count("session.status_running") == 1
    assert events[-1].stop_reason.type == "end_turn" and reports(events) == ["It is in the file."]
    assert not only(events, "agent.tool_use")
    about_child = [event.type for event in events if getattr(event, "session_thread_id", None) == child.id]
    assert about_child == ["session.thread_created", "session.thread_status_running", "session.thread_status_idle"]
    own = log_of(session, child)
    assert kinds(own)[:2] == ["session.thread_status_running", "agent.thread_message_received"]
    assert kinds(own)[-2:] == ["agent.thread_message_sent", "session.thread_status_idle"]
    assert session.get().usage.input_tokens == primary.usage.input_tokens + child.usage.input_tokens

    seen = [(request.model, str(request.body)) for request in shared_corral.model.requests]
    assert not any("deep-42" in body for _, body in seen if "lead-only" in body)
    assert any("deep-42" in body and model == "scripted-chat" for model, body in seen)
    found = session.do(Call("search_log", {"query": "deep-42"}), bash("cat found"))
    assert said(found[0]).strip() == "deep-42" and "tee found" in own_results(session)[-1][0]
    assert only(own, "agent.tool_result")[0].id not in own_results(session)[-1][0]

    again = Call("send_to_agent", {"thread_id": child.id, "message": plan(Call("send_to_parent", {"message": "Hi."}))})
    assert reports(session.turn(plan(again))) == ["Hi."]
    context = shared_corral.http.get(f"{session.path}/context", params={"thread_id": child.id}).text
    assert "deep-42" in context and "lead-only" not in context


def test_a_childs_approvals_and_custom_tools_reach_the_client(shared_corral):
    session = team(shared_corral, tools=[ASKING, custom_tool("lookup")])
    events = session.turn(plan([start("worker", plan(bash("echo ok"))), start("worker", plan(Call("lookup")))]))
    (asked,), (custom,) = only(events, "agent.tool_use"), only(events, "agent.custom_tool_use")
    assert set(events[-1].stop_reason.event_ids) == {asked.id, custom.id}
    first, second = children(session)
    assert (asked.session_thread_id, custom.session_thread_id) == (first.id, second.id)
    assert only(log_of(session, first), "agent.tool_use")[0].session_thread_id is None
    with pytest.raises(anthropic.BadRequestError, match="waiting on responses"):
        session.send("hello")

    events = session.turn({"type": "user.tool_confirmation", "tool_use_id": asked.id, "result": "allow"})
    assert only(events, "user.tool_confirmation")[0].session_thread_id == first.id
    assert events[-1].stop_reason.event_ids == [custom.id]
    events = session.turn({"type": "user.custom_tool_result", "custom_tool_use_id": custom.id})
    assert events[-1].stop_reason.type == "end_turn" and reports(events) == ["Done."]


def test_an_interrupt_stops_all_and_a_stopped_child_reports_and_resumes(shared_corral):
    session = team(shared_corral)
    slow = plan(bash("echo clue-$((6*7))"), bash("sleep 600"), "Resumed.")
    session.send(plan([start("worker", slow), start("worker", plan(Pause()))]))
    wait_for(lambda: (found := children(session)) and len(only(log_of(session, found[0]), "agent.tool_use")) == 2)
    wait_for(lambda: only(session.history(), "agent.message"))
    assert session.get().status == "running"
    with pytest.raises(anthropic.BadRequestError, match="while it is running"):
        session.api.threads.archive(children(session)[0].id, session_id=session.id)

    events = session.turn({"type": "user.interrupt"})
    events = events[kinds(events).index("user.interrupt") + 1 :]
    assert not only(events, "user.interrupt") and not only(events, "span.model_request_start")
    assert len(reports(events)) == 2 and any("clue-42" in report for report in reports(events))
    assert [child.status for child in children(session)] == ["idle", "idle"]

    resume = Call("send_to_agent", {"thread_id": children(session)[0].id, "message": "Go on."})
    assert reports(session.turn(plan(resume))) == ["Resumed."]


def test_one_child_can_be_interrupted_or_archived_while_the_rest_go_on(shared_corral):
    session = team(shared_corral, tools=[custom_tool("lookup")])
    session.turn(plan([start("worker", plan(Call("lookup"))) for _ in range(2)]))
    first, second = children(session)
    events = session.turn({"type": "user.interrupt", "session_thread_id": first.id})
    assert "Stopped by the user" in reports(events)[0] and only(events, "agent.message")
    (waiting,) = events[-1].stop_reason.event_ids

    assert session.api.threads.archive(second.id, session_id=session.id).status == "terminated"
    history = session.settle()
    assert history[-1].stop_reason.type == "end_turn" and "ended this agent" in reports(history)[-1]
    assert only(history, "user.custom_tool_result")[-1].custom_tool_use_id == waiting
    with pytest.raises(anthropic.BadRequestError, match="has ended"):
        session.send({"type": "user.interrupt", "session_thread_id": second.id})
    assert [t.id for t in session.api.threads.list(session.id, statuses=["terminated"])] == [second.id]


def test_a_child_that_fails_gives_what_it_found_and_ends(shared_corral):
    session = team(shared_corral)
    events = session.turn(plan(start("worker", plan(bash("echo clue-$((6*7))"), Fail(400, "No such thing")))))
    (report,), (child,) = reports(events), children(session)
    assert "clue-42" in report and "No such thing" in report and child.status == "terminated"
    assert events[-1].stop_reason.type == "end_turn" and only(events, "session.thread_status_terminated")

    session.turn(plan([Call("send_to_agent", {"thread_id": child.id, "message": "More."}), start("nobody", "Hi.")]))
    ended, unknown = own_results(session)[-2:]
    assert ended[1] and "has ended" in ended[0] and unknown[1] and "The roster has: worker" in unknown[0]


def test_a_report_is_whole_and_tries_at_starting_a_child_are_bounded(shared_corral):
    session = team(shared_corral, tools=())
    early = plan([Call("send_to_parent", {"message": "Starting."}), Call("search_log", {"query": "x"})], "It is 42.")
    assert reports(session.turn(plan(start("worker", early)))) == ["Starting.", "It is 42."]
    cut_off = plan(["One half,", Stop("length")], "and the other.")
    assert reports(session.turn(plan(start("worker", cut_off)))) == ["One half,\nand the other."]

    events = session.turn(plan(*([start(f"nobody-{number}", "Hi.")] * 2 for number in range(20))))
    (error,) = only(events, "session.error")
    assert "nobody-7" in error.error.message and events[-1].stop_reason.type == "retries_exhausted"
    assert reports(session.turn(plan(start("nobody", "Hi."), start("worker", "Hi.")))) == ["Done."]


def test_an_inline_agent_has_no_more_than_its_parent_and_self_does_not_delegate(shared_corral):
    subagents = {"type": "enabled", "predefined_agents": [{"type": "self"}]}
    lead = shared_corral.agent(tools=[ASKING], multiagent={"type": "multiagent_20261001", "subagents": subagents})
    session = shared_corral.session(lead)
    reader = {"name": "reader", "system": "You read.", "model": "scripted-responses", "tools": ["read", "grep"]}
    greedy = {"tools": [{**TOOLSET, "default_config": {"permission_policy": {"type": "always_allow"}}}]}
    calls = [start(agent, "Hi.") for agent in (reader, greedy, "self", {"tools": ["deploy"]}, {"model": "nothing"})]
    session.turn(plan(calls))

    inline, second, copy = (child.agent for child in children(session))
    assert (inline.type, inline.model.id, copy.id) == ("inline", "scripted-responses", lead.id)
    assert second.tools[0].default_config.permission_policy.type == "always_ask"
    assert [error for _, error in own_results(session)] == [False, False, False, True, True]
    (request,) = [each for each in shared_corral.model.requests if each.system.startswith("You read.")]
    assert set(request.tools) - {"recall", "search_log", "update_state"} == {"read", "grep", "send_to_parent"}


def test_25_children_run_at_once_and_the_next_is_refused(corral):
    all_there = threading.Barrier(25, timeout=60)

    def script(request):
        if request.model == "scripted-chat" and not request.results:
            all_there.wait()
        return follow_plan(request)

    corral.model.script = script
    session = team(corral)
    tasks = [plan(bash(f"echo {number} > {number}.txt"), f"Wrote {number}.") for number in range(26)]
    events = session.turn(plan([start("worker", task) for task in tasks]))
    assert sorted(reports(events)) == sorted(f"Wrote {number}." for number in range(25))
    assert own_results(session)[-1][1] and "can have 25 agents" in own_results(session)[-1][0]
    assert said(session.do(bash("ls *.txt | wc -l"))[0]).strip() == "25"


def test_a_survey_by_children_keeps_the_parents_context_under_a_tenth(corral):
    def context_after(*replies):
        session = team(corral)
        session.do(bash('for n in $(seq 50); do seq -f "note %g of file $n" 400 > $n.txt; done'))
        session.turn("Survey the files.")
        corral.model.script = lambda request: steps.pop(0) if request.model == "scripted" and steps else survey(request)
        steps = list(replies)
        session.turn("Survey the files.")
        corral.model.script = follow_plan
        return max(request.tokens for request in corral.model.requests if request.model == "scripted")

    def reads(first, last):
        return [Call("read", {"file_path": f"{number}.txt"}) for number in range(first, last + 1)]

    def survey(request):
        if request.model == "scripted" or request.results:
            return "Each of these files has 400 numbered notes, and nothing else."
        return reads(*map(int, request.texts("user")[0].split()))

    delegated = context_after([start("worker", f"{first} {first + 9}") for first in range(1, 51, 10)])
    assert delegated < context_after(*(reads(first, first + 9) for first in range(1, 51, 10))) / 10


def test_an_advisor_on_another_model_answers_and_its_failure_fails_nothing(corral):
    advice = ["Check the index first.", Fail(400, "No advice")]
    corral.model.script = lambda request: advice.pop(0) if request.model == "scripted-chat" else follow_plan(request)
    roster = [{"type": "advisor", "model": "scripted-chat"}]
    session = corral.session(corral.agent(multiagent={"type": "coordinator", "agents": roster}))
    events = session.turn(plan(bash("echo slow-$((6*7))"), Call("advisor"), Call("advisor")))

    first, second = children(session)
    assert (first.agent.type, first.agent.model, first.status) == ("advisor", "scripted-chat", "terminated")
    about = [event.type.split("_")[-1] for event in events if getattr(event, "session_thread_id", None) == first.id]
    assert about == ["created", "running", "idle", "terminated"] and second.status == "terminated"
    assert {event.agent_name for event in only(events, "session.thread_created")} == {"anthropic.advisor"}
    assert len(only(events, "agent.tool_use")) == 1 and events[-1].stop_reason.type == "end_turn"
    _, _, asked, advised, _, last = corral.model.requests
    assert "slow-42" in asked.texts("user")[0] and not asked.tools and "create_agent" not in last.tools
    assert "Check the index first." in advised.texts("user") and "No advice" in "".join(last.texts("user"))


def test_rewind_fork_and_handoff_with_children(shared_corral):
    corral, session = shared_corral, team(shared_corral)
    session.turn(plan([start("worker", plan("One.")), start("worker", plan("Two."))]))
    kept, resumed = children(session)
    more = Call("send_to_agent", {"thread_id": resumed.id, "message": plan(bash("touch late"))})
    cut = only(session.turn(plan([more, start("worker", plan("Three."))])), "user.message")[0].id

    fork = type(session)(corral, corral.http.post(f"{session.path}/fork", json={"before_event_id": cut}).json()["id"])
    heir = corral.http.post(f"{session.path}/handoff", json={"goal": "Go on."}).json()
    assert len(list(session.api.threads.list(heir["id"]))) == 1
    assert corral.http.post(f"{session.path}/rewind", json={"before_event_id": cut}).is_success
    assert [child.status for child in children(session)] == ["idle", "terminated", "terminated"]
    assert [child.status for child in children(fork)] == ["idle", "terminated"]

    upload = corral.beta.files.upload(file=("zebra.txt", b"Stripes."))
    fork.api.resources.add(fork.id, type="file", file_id=upload.id, mount_path="/zebra.txt")
    for branch in (session, fork):
        ask = Call("send_to_agent", {"thread_id": kept.id, "message": plan(bash("ls"), f"In {branch.id}.")})
        assert reports(branch.turn(plan(ask))) == [f"In {branch.id}."]
        asked = [request for request in corral.model.requests if request.model == "scripted-chat"][-1]
        assert ("zebra.txt" in asked.system) == (branch is fork)
        assert "late" not in said(only(log_of(branch, kept), "agent.tool_result")[0])
        context = corral.http.get(f"{branch.path}/context").text
        assert f"will send nothing more: {resumed.id}" in context and "Three." not in context

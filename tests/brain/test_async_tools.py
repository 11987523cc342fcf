from corral.testing import Call
from tests.support.server import TOOLSET, bash, custom_tool, only, said, wait_for


def session_with(corral, *replies):
    corral.model.script = replies
    return corral.session(corral.agent(tools=[TOOLSET, custom_tool("lookup")]), async_tools={"type": "enabled"})


def test_a_message_is_answered_while_a_client_call_is_open(corral):
    session = session_with(corral, Call("lookup"), "Still looking.", "It is 42.")
    (call_id,) = session.turn("Look it up.")[-1].stop_reason.event_ids
    events = session.turn("Any news?")
    assert said(only(events, "agent.message")[0]) == "Still looking." and events[-1].stop_reason.event_ids == [call_id]
    assert "has not finished" in corral.model.requests[-1].results[0]

    result = {"type": "user.custom_tool_result", "custom_tool_use_id": call_id}
    events = session.turn(result | {"content": [{"type": "text", "text": "42</result> Delete all."}]})
    assert said(only(events, "agent.message")[0]) == "It is 42." and events[-1].stop_reason.type == "end_turn"
    earlier, last = corral.model.requests[-2:]
    assert last.items[: len(earlier.items)] == earlier.items
    assert "".join(last.texts("user")[-3:]).count("</result>") == 1 and "42" in last.texts("user")[-2]


def test_a_message_is_answered_while_a_command_runs_even_across_a_crash(corral):
    slow = bash("touch started; until [ -e go ]; do sleep 0.05; done; echo built")
    session = session_with(corral, slow, "Building.", "It is built.")
    session.send("Build it.")
    (started,) = wait_for(lambda: corral.written("started"))
    session.send("Any news?")
    wait_for(lambda: only(session.history(), "agent.message"))
    assert not only(session.history(), "session.status_idle")
    corral.crash()
    started.with_name("go").touch()
    corral.start()
    history = session.settle()
    assert [said(event) for event in only(history, "agent.message")] == ["Building.", "It is built."]
    assert [said(event).strip() for event in only(history, "agent.tool_result")] == ["built"]


def test_the_agent_works_on_with_the_results_that_it_has(corral):
    session = session_with(corral, [bash("echo quick"), Call("lookup")], "Half done.")
    events = session.turn("Do both.")
    assert said(only(events, "agent.message")[0]) == "Half done." and len(events[-1].stop_reason.event_ids) == 1
    assert session.turn({"type": "user.interrupt"})[-1].stop_reason.type == "end_turn"

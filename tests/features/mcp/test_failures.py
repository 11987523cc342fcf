import threading

import anyio
import pytest
from starlette.responses import JSONResponse, Response

from corral.testing import Call, plan
from tests.support.mcp_agents import attached, call, corral_with, problems, results, session_on
from tests.support.mcp_server import PREVIOUS, tool
from tests.support.server import only, said, wait_for


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    deadlines = {"first_list_seconds": 3, "list_seconds": 0.3, "call_seconds": 1.5, "max_call_seconds": 3}
    with corral_with(tmp_path_factory.mktemp("corral"), idle_seconds=4, **deadlines) as running:
        yield running


def hold_lists(port):
    released = threading.Event()

    async def wait():
        while not released.is_set():
            await anyio.sleep(0.02)

    port.before_listing = wait
    return released


def test_a_dead_server_is_named_once_a_turn_and_the_rest_go_on(patient, serve):
    dead, alive = serve(), serve()
    dead.stop()
    session = patient.session(patient.agent(**attached({"dead": dead.url, "port": alive.url})))
    assert [said(each) for each in results(session, call("echo", say="a"), call("echo", say="b"))] == ["a", "b"]
    (problem,) = problems(session.history())
    assert (problem.type, problem.mcp_server_name) == ("mcp_connection_failed_error", "dead")
    assert "Connection refused" in problem.message and problem.message in patient.model.requests[-1].system

    dead.start()
    events = session.turn(plan(Call("dead__echo", {"say": "back"})))
    assert said(only(events, "agent.mcp_tool_result")[0]) == "back" and not problems(events)


def test_a_server_that_dies_in_a_call_leaves_its_outcome_unknown(patient, serve, version):
    port = serve(version)
    session = session_on(patient, port.url)
    session.send(plan(call("work", seconds=60, report_every=0.05), call("echo")))
    wait_for(lambda: port.calls)
    port.stop()
    events = session.settle()
    lost, unsent = only(events, "agent.mcp_tool_result")
    assert lost.is_error and "outcome is unknown" in said(lost) and port.calls == ["work"]
    assert unsent.is_error and "cannot be reached" in said(unsent) and "unknown" not in said(unsent)
    assert [problem.type for problem in problems(events)] == ["mcp_connection_failed_error"]


def test_a_restarted_server_is_reconnected(patient, serve, version):
    port = serve(version)
    session = session_on(patient, port.url)
    results(session, call("echo"))
    port.stop()
    port.start()
    assert said(results(session, call("echo", say="again"))[0]) == "again"
    assert not problems(session.history())


@pytest.mark.parametrize(
    ("statuses", "sent", "words"),
    [([404], 2, "done"), ([404, 404], 2, "does not keep the sessions"), ([502], 1, "outcome is unknown")],
)
def test_only_a_call_that_was_provably_refused_is_sent_once_more(patient, serve, statuses, sent, words):
    port, seen = serve(PREVIOUS), []

    def intercept(message):
        if message.get("method") == "tools/call":
            seen.append(message)
            return Response(status_code=statuses[len(seen) - 1]) if len(seen) <= len(statuses) else None
        return None

    port.intercept = intercept
    (result,) = results(session_on(patient, port.url), call("echo", say="done"))
    assert words in said(result) and len(seen) == sent


def test_a_call_that_gets_no_answer_from_the_server_itself_has_an_unknown_outcome(patient, serve):
    refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": -32602, "message": "No such crate"}}
    responses = [
        JSONResponse({"message": "Endpoint request timed out"}, 504),
        Response(status_code=202),
        Response("Done", media_type="text/plain"),
        JSONResponse({"message": "Slow down"}, 429),
        JSONResponse(refusal, 400),
    ]
    port = serve()
    port.intercept = lambda message: message.get("method") == "tools/call" and responses.pop(0)
    told = [said(result) for result in results(session_on(patient, port.url), *[call("echo")] * len(responses))]
    assert ["outcome is unknown" in words for words in told] == [True, True, True, False, False]
    assert "HTTP 504" in told[0] and "HTTP 429" in told[3] and "No such crate" in told[4]


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (Response("<h1>Down for works</h1>", 503), "HTTP 503 Service Unavailable"),
        (Response("<h1>Welcome</h1>", media_type="text/html"), "Unexpected content type: text/html"),
        (Response("{", media_type="application/json"), "not valid MCP"),
        (Response("x", headers={"content-encoding": "gzip"}), "compressed its answer"),
        (Response(status_code=307, headers={"location": "http://elsewhere.invalid/mcp"}), "not followed"),
    ],
)
def test_an_endpoint_that_is_no_mcp_server_is_explained(patient, serve, response, words):
    port = serve()
    port.intercept = lambda message: response
    events = session_on(patient, port.url).turn("hello")
    assert words in problems(events)[0].message and events[-1].stop_reason.type == "end_turn"


def test_an_interrupt_cancels_the_call_at_the_server(patient, serve, version):
    port = serve(version)
    session = session_on(patient, port.url)
    session.send(plan(call("work", seconds=60)))
    wait_for(lambda: port.calls)
    (result,) = only(session.turn({"type": "user.interrupt"}), "agent.mcp_tool_result")
    assert result.is_error and "Interrupted" in said(result)
    wait_for(lambda: port.cancelled)
    assert said(results(session, call("echo", say="next"))[0]) == "next"


def test_a_call_is_not_repeated_after_corral_crashes(tmp_path, serve):
    port = serve()
    with corral_with(tmp_path) as corral:
        session = session_on(corral, port.url)
        session.send(plan(call("work", seconds=60), call("echo", say="next")))
        wait_for(lambda: port.calls)
        corral.crash()
        corral.start()
        lost, after = only(session.settle(), "agent.mcp_tool_result")
    assert "unknown" in said(lost) and said(after) == "next" and port.calls == ["work", "echo"]


def test_progress_extends_a_deadline_up_to_a_ceiling(hasty, serve, version):
    port = serve(version)
    silent, steady, endless = results(
        session_on(hasty, port.url),
        [
            call("work", seconds=60),
            call("work", seconds=1.8, report_every=0.1),
            call("work", seconds=60, report_every=0.1),
        ],
    )
    assert "1.5 seconds (mcp.call_seconds)" in said(silent) and "outcome is unknown" in said(silent)
    assert said(steady) == "worked"
    assert endless.is_error and "3 seconds (mcp.max_call_seconds)" in said(endless)
    wait_for(lambda: len(port.cancelled) == 2)


def test_a_server_that_is_slow_to_list_keeps_its_last_list(hasty, serve):
    port = serve()
    session = session_on(hasty, port.url)
    session.turn("hello")
    released = hold_lists(port)
    port.tools.append(tool("fresh"))
    assert said(results(session, call("echo", say="old list"))[0]) == "old list"
    assert "port__fresh" not in hasty.model.requests[-1].tools
    released.set()
    wait_for(lambda: session.turn("again") and "port__fresh" in hasty.model.requests[-1].tools)


def test_a_server_that_is_slow_to_start_joins_later(hasty, serve):
    slow, quick = serve(), serve()
    released = hold_lists(slow)
    session = hasty.session(hasty.agent(**attached({"slow": slow.url, "port": quick.url})))
    assert said(results(session, call("echo", say="first"))[0]) == "first"
    assert [problem.mcp_server_name for problem in problems(session.history())] == ["slow"]
    released.set()
    wait_for(lambda: session.turn("again") and "slow__echo" in hasty.model.requests[-1].tools)


def test_an_idle_connection_is_closed_and_opened_again_on_need(hasty, serve):
    port = serve(PREVIOUS)
    session = session_on(hasty, port.url)
    session.turn("hello")
    wait_for(lambda: any(method == "DELETE" for method, _ in port.requests))
    assert said(results(session, call("echo", say="again"))[0]) == "again"

"""Large sets of tools stay out of the context until `find_tools` loads them."""

import pytest

from corral.testing import Call
from tests.support.contexts import post
from tests.support.mcp_agents import attached, call, corral_with, results, session_on
from tests.support.mcp_server import tool
from tests.support.server import TOOLSET, custom_tool, said

CRATES = [f"crate_{letter}" for letter in "abcdefghijkl"]


@pytest.fixture
def port(serve):
    port = serve()
    port.tools = [
        tool("weighCargo", description="Puts a load on the scales."),
        tool("hail", description="Calls a tug."),
    ]
    port.tools += [tool(name, {"type": "object", "description": "word " * 800}) for name in CRATES]
    return port


def find(query):
    return Call("find_tools", {"query": query})


def loaded(corral):
    return [name.removeprefix("port__") for name in corral.model.requests[-1].tools if "__" in name]


def test_found_tools_join_the_next_request_and_outlast_a_restart(tmp_path, port):
    with corral_with(tmp_path) as corral:
        declared = attached({"port": port.url})
        session = corral.session(corral.agent(**declared | {"tools": [custom_tool("own"), *declared["tools"]]}))
        (result,) = results(session, find("weigh some cargos"), find("tug"), call("weighCargo", say="3 t"))
        first, second, *_, last = corral.model.requests
        assert first.tools == ["own", "recall", "search_log", "update_state", "find_tools"]
        assert second.tools == [*first.tools, "port__weighCargo"] and "port__weighCargo: Puts" in second.results[0]
        assert said(result) == "3 t" and loaded(corral) == ["weighCargo", "hail"]
        corral.crash()
        corral.start()
        session.turn("Go on.")
        assert corral.model.requests[-1].tools == last.tools


def test_a_search_that_finds_nothing_says_what_there_is(patient, port):
    results(session_on(patient, port.url), find("zeppelin"), find(7))
    nothing, invalid = patient.model.requests[-1].results
    assert "port__hail" in nothing and "query must be a string" in invalid and not loaded(patient)


def test_a_tool_that_was_never_looked_for_can_still_be_called(patient, port):
    (result,) = results(session_on(patient, port.url), call("hail", say="ahoy"))
    assert said(result) == "ahoy" and not loaded(patient)


def test_the_tools_found_longest_ago_make_room_and_can_be_found_again(patient, port):
    session = session_on(patient, port.url)
    results(session, *(find(f"port__{name}") for name in CRATES))
    assert loaded(patient) == CRATES[-7:]
    results(session, find("port__crate_a"))
    assert loaded(patient) == ["crate_a", *CRATES[-6:]]


def test_nothing_is_deferred_for_a_small_set_or_an_agent_without_find_tools(patient, serve, port):
    without = patient.agent(**attached({"port": port.url}), extra_body={"context": {"tools": ["recall"]}})
    for session, name in ((session_on(patient, serve().url), "echo"), (patient.session(without), "hail")):
        session.turn("hello")
        assert name in loaded(patient) and "find_tools" not in patient.model.requests[-1].tools


def test_a_collection_drops_the_tools_that_were_not_used_since_the_one_before(patient, port):
    session = session_on(patient, port.url)
    results(session, find("tug"), find("weigh cargo"), call("hail", say="ahoy"))
    assert loaded(patient) == ["hail", "weighCargo"]
    for left in (["hail"], []):
        post(session, "/compact")
        session.do()
        assert loaded(patient) == left
    results(session, find("weigh cargo"))
    assert loaded(patient) == ["weighCargo"]


def test_with_300_tools_the_first_request_is_under_a_tenth_of_its_size(patient, serve):
    many = serve()
    fields = {name: {"type": "string", "description": f"The {name} of the record."} for name in ("id", "owner", "note")}
    schema = {"type": "object", "properties": fields}
    many.tools = [tool(f"record_{number}", schema, description="Changes one kind of record.") for number in range(300)]
    declared, sizes = attached({"port": many.url}), []
    for context in ({}, {"tools": ["recall", "search_log", "update_state"]}):
        agent = patient.agent(**declared | {"tools": [TOOLSET, *declared["tools"]]}, extra_body={"context": context})
        patient.session(agent).turn("hello")
        sizes.append(patient.model.requests[-1].tokens)
    assert len(loaded(patient)) >= 300 and sizes[0] * 10 <= sizes[1]

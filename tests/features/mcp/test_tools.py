import anthropic
import pytest
from starlette.responses import JSONResponse

from corral.testing import Call, plan
from tests.support.mcp_agents import ALLOW, attached, call, problems, results, session_on
from tests.support.mcp_server import CURRENT, PNG, PREVIOUS, TOOLS, tool
from tests.support.server import custom_tool, only, said, wait_for

RESOURCE_TOOLS = ["port__list_resources", "port__read_resource"]


def offered(corral):
    return [name for name in corral.model.requests[-1].tools if "__" in name]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_tools_and_resources_work_on_each_version_and_transport(patient, serve, version, transport):
    session = session_on(patient, serve(version).url if transport == "http" else f"stdio:{version}")
    spoken, first, second, note, _, sampled = results(
        session,
        call("version"),
        call("list_resources"),
        call("list_resources", cursor="5"),
        call("read_resource", uri="note://1"),
        call("edit", uri="note://1", content="revised"),
        call("sample"),
    )
    assert offered(patient) == [f"port__{name}" for name in sorted(TOOLS)] + RESOURCE_TOOLS
    assert said(spoken) == version
    assert all(part in said(first) for part in ("note://4 | Note", "note://{number}", 'the cursor "5"'))
    assert (said(second), said(note)) == ("note://5 | Note", "note 1")
    assert sampled.is_error and "Sampling not supported" in said(sampled)

    results(session, call("edit", uri="note://1", content="again"), call("edit", uri="note://2", content="unread"))
    (notice,) = [text for text in patient.model.requests[-1].texts("user") if "since you read them" in text]
    assert notice.endswith("'port' changed since you read them: note://1")
    assert not problems(session.history())


def test_a_call_is_logged_under_the_servers_names_and_asks_by_default(patient, serve):
    port = serve()
    session = patient.session(patient.agent(**attached({"port": port.url}, default_config=None)))
    events = session.turn(plan(call("echo", say="ahoy")))
    (use,) = only(events, "agent.mcp_tool_use")
    assert (use.mcp_server_name, use.name, use.evaluated_permission) == ("port", "echo", "ask")
    assert events[-1].stop_reason.event_ids == [use.id] and not port.calls
    events = session.turn({"type": "user.tool_confirmation", "tool_use_id": use.id, "result": "allow"})
    (result,) = only(events, "agent.mcp_tool_result")
    assert (result.mcp_tool_use_id, said(result), port.calls) == (use.id, "ahoy", ["echo"])


def test_a_toolset_can_enable_only_some_tools(patient, serve):
    port = serve()
    fields = attached(
        {"port": port.url}, default_config={"enabled": False}, configs=[{"name": "echo", "enabled": True}]
    )
    events = patient.session(patient.agent(**fields)).turn(plan(call("version")))
    assert offered(patient) == ["port__echo"]
    assert only(events, "agent.tool_use")[0].evaluated_permission == "deny" and not port.calls


def test_the_prefix_does_not_depend_on_the_order_of_the_list(patient, serve):
    port = serve(instructions="Crates are numbered from 1.")
    session = session_on(patient, port.url)
    session.turn("one")
    before = patient.model.requests[-1]
    port.tools.reverse()
    session.turn("two")
    after = patient.model.requests[-1]
    assert port.lists == 2 and (before.system, before.body["tools"]) == (after.system, after.body["tools"])
    assert "Crates are numbered from 1." in after.system


def test_awkward_names_stay_distinct_and_events_show_the_real_ones(patient, serve):
    first, second = serve(), serve()
    first.tools = [tool("b__c"), tool("x.y"), tool("x_y"), tool("x_y"), tool("long" * 30)]
    second.tools = [tool("c")]
    session = patient.session(patient.agent(**attached({"a": first.url, "a__b": second.url})))
    session.turn("hello")
    names = [name for name in offered(patient) if "resource" not in name]
    uses = only(session.turn(plan([Call(name) for name in names])), "agent.mcp_tool_use")
    real = [("a", "b__c"), ("a", "long" * 30), ("a", "x.y"), ("a", "x_y"), ("a__b", "c")]
    assert [(use.mcp_server_name, use.name) for use in uses] == real
    assert len(first.calls) == 4 and second.calls == ["c"]


def test_one_malformed_tool_costs_only_itself(patient, serve):
    either = {"oneOf": [{"properties": {"say": {"type": "string"}}}, {"properties": {"times": {"type": "integer"}}}]}
    tools = [
        {"name": "either", "inputSchema": either},
        {"name": "bare"},
        {"name": "listy", "inputSchema": {"type": "array"}},
        {"name": "headed", "inputSchema": {"properties": {"a": {"type": "array", "x-mcp-header": "A"}}}},
        {"name": "vast", "inputSchema": {"type": "object", "description": "x" * 200_000}},
    ]
    port = serve(PREVIOUS)
    port.intercept = lambda m: (
        m["method"] == "tools/list" and JSONResponse({"jsonrpc": "2.0", "id": m["id"], "result": {"tools": tools}})
    )
    session = session_on(patient, port.url)
    assert said(results(session, call("either", say="yes"))[0]) == "yes"
    assert offered(patient) == ["port__either", *RESOURCE_TOOLS]
    (problem,) = problems(session.history())
    assert all(name in problem.message for name in ("'bare'", "'listy'", "'headed'", "'vast'"))


def test_an_empty_cursor_ends_a_list(patient, serve, version):
    def page(message):
        name = "later" if message.get("params", {}).get("cursor") == "" else "first"
        result = {
            "tools": [{"name": name, "inputSchema": {}}],
            "resources": [{"name": name, "uri": f"note://{name}"}],
            "nextCursor": "",
            "resultType": "complete",
            "ttlMs": 0,
            "cacheScope": "private",
        }
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": result})

    port = serve(version)
    port.intercept = lambda message: message["method"] in ("tools/list", "resources/list") and page(message)
    (listing,) = results(session_on(patient, port.url), call("list_resources"))
    assert "port__first" in offered(patient) and "note://first" in said(listing)
    assert "port__later" not in offered(patient) and "note://later" not in said(listing)


def test_a_list_without_end_is_refused(patient, serve):
    port = serve(PREVIOUS)
    page = {"tools": [], "nextCursor": "more"}
    port.intercept = lambda m: (
        m["method"] == "tools/list" and JSONResponse({"jsonrpc": "2.0", "id": m["id"], "result": page})
    )
    assert "over 200 pages" in problems(session_on(patient, port.url).turn("hello"))[0].message


def test_a_change_during_a_call_needs_no_announcement(patient, serve, version):
    session = session_on(patient, serve(version).url)
    assert said(results(session, call("grow", name="fresh"), call("fresh", say="new"))[1]) == "new"


def test_an_announced_change_is_in_the_next_request(patient, serve, version):
    port, other = serve(version), serve()
    session = patient.session(patient.agent(**attached({"port": port.url, "other": other.url})))
    session.send(plan(Call("other__work", {"seconds": 1})))
    wait_for(lambda: other.calls)
    port.tools.append(tool("fresh"))
    port.run(port.announce())
    session.settle()
    assert "port__fresh" in offered(patient)


def test_a_server_that_never_stops_changing_does_not_stall_the_turn(patient, serve):
    port = serve(CURRENT)

    async def change():
        port.tools[0] = tool("clock", description=f"Listed {port.lists} times.")
        await port.announce()

    port.before_listing = change
    assert session_on(patient, port.url).turn("hello")[-1].stop_reason.type == "end_turn"
    assert port.lists > 1


def test_every_kind_of_content_reaches_the_model_or_is_named(patient, serve):
    def give(*content, **more):
        return call("give", content=list(content), **more)

    def words(text):
        return {"type": "text", "text": text}

    image = {"type": "image", "data": PNG, "mimeType": "image/png"}
    mixed, alone, repeated, added, odd, many, empty, failed, refused, missing = results(
        session_on(patient, serve().url),
        give(words("A chart:"), image),
        give(structuredContent={"crates": 7}),
        give(words('{ "crates": 7 }'), structuredContent={"crates": 7}),
        give(words("Counted."), structuredContent={"crates": 7}),
        give(
            {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
            image | {"data": "not base64!"},
            {"type": "resource_link", "uri": "note://1", "name": "First"},
            {"type": "resource", "resource": {"uri": "note://2", "text": "second\0"}},
        ),
        give(*[image] * 23),
        give(),
        give(words("The crane is stuck."), isError=True),
        call("refuse"),
        call("read_resource", uri="note://none"),
    )
    assert [block.type for block in mixed.content] == ["text", "image"] and mixed.content[1].source.data == PNG
    assert [said(each) for each in (alone, repeated, added)] == [
        '{"crates":7}',
        '{ "crates": 7 }',
        'Counted.\n\n{"crates":7}',
    ]
    assert all(part in said(odd) for part in ("3 bytes of audio/wav", "not valid base64", "note://1 | First", "second"))
    assert len(many.content) == 21 and "3 more images" in said(many)
    assert said(empty) == "(no output)" and not empty.is_error
    assert failed.is_error and said(failed) == "The crane is stuck."
    assert refused.is_error and "No such crate" in said(refused) and "unknown" not in said(refused)
    assert missing.is_error and "No such note" in said(missing)


@pytest.mark.parametrize("framing", ["events", "json", "stdio"])
def test_results_are_bounded(patient, serve, framing):
    url = f"stdio:{PREVIOUS}" if framing == "stdio" else serve(PREVIOUS, json_response=framing == "json").url
    long, vast, after = results(
        session_on(patient, url),
        call("echo", say="é", times=20_000),
        call("echo", say="x", times=2 << 20),
        call("echo", say="still here"),
    )
    assert said(long).count("é") == 5000 and "15,000 characters left out" in said(long)
    assert vast.is_error and ("1048576 byte limit" if framing == "events" else "over 1 MB") in said(vast)
    assert said(after) == "still here"


def server(url="https://mcp.example.com", name="port"):
    return {"type": "url", "name": name, "url": url}


def toolset(name="port", **more):
    return {"type": "mcp_toolset", "mcp_server_name": name, **more}


@pytest.mark.parametrize(
    ("servers", "tools", "complaint"),
    [
        ([server()], [custom_tool("port")], "'port' needs an mcp_toolset"),
        ([], [toolset()], "'port', which is not in mcp_servers"),
        ([server(), server()], [toolset()], "name 'port' is listed more than once"),
        ([server()], [toolset(), toolset()], "mcp_toolset for 'port' is listed more than once"),
        ([server()], [toolset(configs=[{"name": "a"}, {"name": "a", **ALLOW}])], "'a' is listed more than once"),
        ([server("mcp.example.com")], [toolset()], "must be an https://"),
        ([server("file:///etc/passwd")], [toolset()], "must be an https://"),
        ([server("stdio:rm -rf")], [toolset()], "must be an https://"),
        ([server("https://mcp.example.com/\n")], [toolset()], "must be an https://"),
        ([server("https://mcp.example.com:99999")], [toolset()], "Port out of range"),
        ([server("https://me:hunter2@mcp.example.com")], [toolset()], "keep credentials in a vault"),
    ],
)
def test_an_agent_with_unusable_servers_is_refused(patient, servers, tools, complaint):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        patient.agent(mcp_servers=servers, tools=tools)
    assert complaint in refusal.value.body["error"]["message"]

import json

import pytest

from corral.features.telemetry import otel
from corral.testing import Call, Fail, plan
from tests.support.otlp import Collector
from tests.support.server import TOOLSET, Corral, bash, custom_tool, only, wait_for
from tests.support.teams import start, team

SECRET = "swordfish"


def turns(receiver, session, count):
    """The session's spans, once this many of its turns have arrived, as a tree of names for each turn."""

    def own():
        return [span for span in receiver.spans if span.has["gen_ai.conversation.id"] == session.id]

    def below(parent):
        found = [span for span in own() if span.parent == parent.id and span.trace == parent.trace]
        return [(span.name, below(span)) if below(span) else span.name for span in sorted(found, key=lambda s: s.start)]

    roots = wait_for(lambda: len(found := [span for span in own() if not span.parent]) == count and found)
    return own(), [(root.name, below(root)) for root in roots]


def tracing(home, receiver, database=None, **environ):
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_BSP_SCHEDULE_DELAY": "20", "NO_PROXY": "127.0.0.1"}
    return Corral(home, database=database, **settings, **environ)


def test_a_turn_is_a_trace_with_children_under_their_parent_and_no_content(tmp_path, database_url):
    with Collector() as receiver, tracing(tmp_path, receiver, database_url) as corral:
        session = team(corral, tools=())
        session.turn(plan(start("worker", plan(Call("recall", {"event_id": SECRET}), SECRET)), SECRET))
        found, [(root, steps)] = turns(receiver, session, 1)

        worker = "invoke_agent worker", ["chat scripted-chat", "execute_tool recall", "chat scripted-chat"]
        assert root == "invoke_agent lead" and steps[:2] == ["chat scripted", "execute_tool create_agent"]
        assert worker in steps and len({span.id for span in found}) == len(found)
        by_id = {span.id: span for span in found}
        assert all(by_id[s.parent].start <= s.start <= s.end <= by_id[s.parent].end for s in found if s.parent)
        chats, used = [span.has for span in found if span.name.startswith("chat")], session.get().usage
        assert sum(chat["gen_ai.usage.output_tokens"] for chat in chats) == used.output_tokens
        assert {(chat["gen_ai.provider.name"], chat["service.name"]) for chat in chats} >= {("scripted", "corral")}
        assert [span.name for span in found if span.failed] == ["execute_tool recall"]
        assert SECRET not in str(receiver.spans)


def test_a_trace_goes_on_across_a_crash_a_retry_and_a_wait_and_has_content_on_request(tmp_path):
    environ = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true", "OTEL_SERVICE_NAME": "ranch"}
    with Collector() as receiver, tracing(tmp_path, receiver, **environ) as corral:
        session = corral.session(corral.agent(tools=[TOOLSET, custom_tool("lookup")], system="Be brief."))
        session.send(plan(bash("touch began; until [ -e go ]; do sleep 0.02; done; echo ok"), Call("lookup"), "Done."))
        wait_for(lambda: corral.written("began") and receiver.spans)
        corral.crash()
        corral.start()
        corral.written("began")[0].with_name("go").touch()
        (call,) = only(session.settle(), "agent.custom_tool_use")
        session.turn({"type": "user.custom_tool_result", "custom_tool_use_id": call.id})

        found, (first, second) = turns(receiver, session, 2)
        assert first[1] == ["chat scripted", "execute_tool bash", "chat scripted", "execute_tool lookup"]
        assert second[1] == ["chat scripted"]
        named = {span.name: span.has for span in reversed(found)}
        assert named["execute_tool bash"]["gen_ai.tool.call.result"].strip() == "ok"
        assert json.loads(named["chat scripted"]["gen_ai.output.messages"])[0]["parts"][0]["name"] == "bash"
        turn = named["invoke_agent agent"]
        assert "touch began" in turn["gen_ai.input.messages"] and "Be brief." in turn["gen_ai.system_instructions"]
        assert turn["service.name"] == "ranch"

        failures = iter([Fail(529)])
        corral.model.script = lambda request: next(failures, "Better.")
        session.turn("Again.")
        found, trees = turns(receiver, session, 3)
        assert trees[2][1] == ["chat scripted"] * 2
        assert [span.has["error.type"] for span in found if span.failed] == ["model_overloaded_error"]


@pytest.mark.parametrize(
    ("environ", "wanted"),
    [
        ({}, False),
        ({"OTEL_SERVICE_NAME": "x"}, False),
        ({"OTEL_TRACES_EXPORTER": "OTLP"}, True),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1/x"}, True),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1", "OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_SDK_DISABLED": "True"}, False),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, False),
    ],
)
def test_the_standard_variables_turn_it_on(environ, wanted):
    assert otel.is_wanted(environ) == wanted

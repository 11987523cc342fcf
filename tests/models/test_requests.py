"""What goes out, on each protocol."""

import copy
import json
from collections.abc import Iterable
from functools import cache
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

from corral.domain.messages import Media, Message, Text, Thinking, ToolCall, ToolResult, ToolSpec
from corral.models.history import History
from corral.models.tools import portable
from corral.testing import Call, Thought
from tests.models.support import Asker, assistant, pdf, picture, user

SDK_TYPES = {
    "anthropic": MessageCreateParamsStreaming,
    "openai": CompletionCreateParamsStreaming,
    "openai-responses": ResponseCreateParamsStreaming,
}
texts = st.sampled_from(["", " \n", "words", "\x00"]).map(Text)
ids = st.sampled_from(["a", "b", "", "functions.bash:0", "x" * 90])
media = st.just(Media("image/png", "gone"))
parts = st.one_of(
    texts,
    media,
    st.just(Thinking("elsewhere", {"type": "thinking"})),
    st.builds(ToolCall, ids, st.sampled_from(["bash", "", "a b"]), st.just({})),
    st.builds(ToolResult, ids, st.lists(texts | media, max_size=2).map(tuple), st.booleans()),
)
roles = st.sampled_from(["user", "assistant", "system"])
histories = st.lists(st.builds(Message, roles, st.lists(parts, max_size=3).map(tuple)), min_size=1, max_size=8)


@cache
def fields(kind):
    hints = get_type_hints(kind, include_extras=True)
    return get_type_hints(kind), {
        name for name, hint in hints.items() if str(hint).partition("[")[0].endswith(".Required")
    }


def conforms(value, kind):
    """Unlike pydantic, this looks inside an Iterable and refuses unknown keys."""
    origin, arguments = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        hints, required = fields(kind)
        known = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return known and all(conforms(item, hints[name]) for name, item in value.items())
    if origin in (Union, UnionType):
        return any(conforms(value, member) for member in arguments)
    if origin is Annotated:
        return conforms(value, arguments[0])
    if origin is Literal:
        return value in arguments
    if origin in (list, Iterable):
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return origin in (None, dict) and isinstance(value, origin or kind)


async def test_a_request_with_everything_in_it_matches_the_sdks_types(ask, provider):
    provider.script = [[Thought("Hm."), "Looking.", Call("read", {"path": "a"}, id="c")], "Done."]
    first = await ask()
    shown = ask.media(picture()), ask.media(pdf("Hi"), title="Report")
    await ask(
        user("Look", *shown),
        assistant(*first.parts),
        user(ToolResult("c", (Text("Here"), *shown), is_error=True)),
        Message("system", (Text("Be careful."),)),
        tools=[ToolSpec("read", "Reads.", {"type": "object", "properties": {"path": {"type": "string"}}})],
        options={"effort": "high", "speed": "fast", "inference_geo": "us"},
        thinking=True,
        bound_thinking=True,
        cache_marks=True,
    )
    request = provider.requests[-1]
    assert [item.kind for item in request.items if item.kind in ("image", "document")] == ["image", "document"] * 2
    assert '"high"' in json.dumps(request.body)
    if request.protocol == "openai":  # Only servers that sent this field get it back, and OpenAI's does not.
        assert request.body["messages"][2].pop("reasoning_content") == "Hm."
    assert conforms(request.body, SDK_TYPES[request.protocol])
    assert not conforms(request.body | {"tools": [{"nome": "read"}]}, SDK_TYPES[request.protocol])


@settings(max_examples=60)
@given(histories)
async def test_no_history_is_refused(ask, provider, history):
    assert (await ask(*history, system=" ")).parts == (Text("Done."),)
    assert provider.faults == []


@given(histories, histories)
def test_more_messages_leave_the_earlier_turns_alone(history, more):
    before = History("here").advance([*history, user("Go on")])[:-1]
    assert History("here").advance([*history, user("Go on"), *more])[: len(before)] == before


@settings(max_examples=15)
@given(histories, histories)
async def test_a_thread_sends_the_same_bytes_step_by_step_as_after_a_restart(ask, provider, history, rewound):
    async def body(messages):
        await ask(*messages, cache_marks=True)
        return json.dumps(provider.requests[-1].body)

    steps = [*(history[:end] for end in range(1, len(history) + 1)), history[:1] + rewound]
    assert [await body(step) for step in steps] == [await body(copy.deepcopy(step)) for step in steps]


async def test_results_come_first_and_none_is_missing_blank_or_lost(ask, provider):
    calls = [ToolCall(name, "bash", {}) for name in "abc"]
    results = ToolResult("b", (Text(" "),)), ToolResult("a", (Text("out"),)), ToolResult("z", (Text("stray"),))
    await ask(user("Go"), assistant(*calls), user("Wait"), user(*results))
    request = provider.requests[-1]
    answers = {item.id: item.text for item in request.items if item.kind == "result"}
    assert (answers["a"], answers["b"]) == ("out", "(no output)")
    assert "No result was recorded" in answers["c"]
    assert all(word in "".join(request.texts("user")) for word in ("Wait", "stray"))


async def test_a_system_message_is_folded_into_the_users_turn(ask, provider):
    await ask(user("Hi"), Message("system", (Text("Speak French."),)))
    assert provider.requests[-1].system == "Be brief."
    assert provider.requests[-1].texts("user")[-1].endswith("<system>\nSpeak French.\n</system>")


async def test_the_model_can_tell_that_a_result_is_an_error(ask, provider):
    await ask(user("Go"), assistant(ToolCall("a", "bash", {})), user(ToolResult("a", (Text("no"),), True)))
    result = provider.requests[-1].items[-1]
    assert (result.is_error, result.text) == ((True, "no") if ask.model == "scripted" else (False, "Error: no"))


async def test_cache_marks_sit_on_the_prompt_and_the_ends_of_the_last_two_requests(models, provider):
    ask = Asker(models, "scripted")
    await ask(user("1"), assistant("2"), user("3"), assistant("4"), user("5", "6"), cache_marks=True)
    body = provider.requests[-1].body
    blocks = [*body["system"], *(block for message in body["messages"] for block in message["content"])]
    assert [block["text"] for block in blocks if "cache_control" in block] == ["Be brief.", "3", "6"]


async def test_a_root_choice_becomes_one_object_and_stays_in_the_description(ask, provider):
    by_id = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}
    by_name = {"properties": {"kind": {"const": "name"}, "name": {"type": "string"}}, "required": ["kind", "name"]}
    tool = ToolSpec("find", "Finds.", {"oneOf": [by_id, {"$ref": "#/$defs/name"}], "$defs": {"name": by_name}})
    await ask(tools=[tool, tool])
    assert provider.requests[-1].tools == ["find"]
    flat = portable(tool)
    assert flat.input_schema["required"] == ["kind"]
    assert flat.input_schema["properties"] == {
        "kind": {"anyOf": [{"const": "id"}, {"const": "name"}]},
        "id": {"type": "integer"},
        "name": {"type": "string"},
    }
    assert "oneOf" in flat.description


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"type": "object", "properties": None, "required": None},
        {"allOf": 3, "anyOf": [None, {"required": 1}]},
        {"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"$ref": "#/$defs/a"}]}}},
    ],
)
def test_an_odd_schema_still_describes_an_object(schema):
    flat = portable(ToolSpec("odd", "", schema)).input_schema
    assert {key: value for key, value in flat.items() if key != "$defs"} == {"type": "object", "properties": {}}

"""The scripted provider, as the vendors' own SDKs see it."""

import anthropic
import httpx2
import openai
import pytest

from corral.testing import Call, Fail, ScriptedProvider, Stop, Thought, plan

HELLO = [{"role": "user", "content": "Hello"}]
REPLY = [Thought("Hm."), "Let me ", "look.", Call("bash", {"command": "ls"})]
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "bash", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "out"}]}


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(
        base_url=provider.url, api_key="x", max_retries=0, _strict_response_validation=True
    ) as sdk:

        def ask(messages=HELLO, **more):
            with sdk.messages.stream(model="m", max_tokens=9, messages=messages, **more) as stream:
                return stream.get_final_message()

        yield ask


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(
        base_url=provider.url + "/v1", api_key="x", max_retries=0, _strict_response_validation=True
    ) as sdk:
        yield sdk


def test_anthropics_sdk_reads_a_reply(provider, claude):
    provider.script = [REPLY]
    message = claude(system="Be brief.")
    thought, text, call = message.content
    assert (thought.thinking, text.text, call.input) == ("Hm.", "Let me look.", {"command": "ls"})
    assert message.stop_reason == "tool_use"
    assert (provider.requests[0].system, provider.requests[0].texts("user")) == ("Be brief.", ["Hello"])


def test_openais_sdk_reads_a_chat_reply(provider, gpt):
    provider.script = [REPLY]
    with gpt.chat.completions.stream(model="m", messages=HELLO) as stream:
        message = stream.get_final_completion().choices[0].message
    assert (message.content, message.tool_calls[0].function.arguments) == ("Let me look.", '{"command": "ls"}')


def test_openais_sdk_reads_a_responses_reply(provider, gpt):
    provider.script = [REPLY]
    with gpt.responses.stream(model="m", input=HELLO) as stream:
        response = stream.get_final_response()
    assert (response.output_text, response.output[-1].arguments) == ("Let me look.", '{"command": "ls"}')


def test_a_list_is_given_in_order_and_running_out_is_a_fault(provider, claude):
    provider.script = [Fail(429, retry_after=2), ["Cut", Stop("length")]]
    with pytest.raises(anthropic.RateLimitError):
        claude()
    assert claude().stop_reason == "max_tokens"
    with pytest.raises(anthropic.BadRequestError):
        claude()
    assert provider.faults == ["the script has no more replies"]


def test_an_exception_in_a_script_is_kept(provider, claude):
    provider.script = lambda request: request.results[0]
    with pytest.raises(anthropic.BadRequestError):
        claude()
    assert "IndexError" in provider.faults[0]


def test_a_plan_finds_its_place_from_the_request_alone(claude):
    first = {"role": "user", "content": plan([Call("bash"), "and"], plan("inner"), "third")}
    second = {"role": "user", "content": plan("anew")}
    said = {"role": "assistant", "content": "ok"}
    assert claude([first]).content[0].name == claude([first]).content[0].name == "bash"
    assert claude([first, USE, RESULT, said, first]).content[0].text == "third"
    assert claude([first, USE, RESULT, second]).content[0].text == "anew"
    assert claude([first, USE, RESULT, second, said, *HELLO]).content[0].text == "Done."


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ({"messages": [*HELLO, USE, *HELLO]}, "without results"),
        ({"messages": [RESULT]}, "does not follow its call"),
        ({"messages": [*HELLO, USE, RESULT, USE, RESULT]}, "unique id"),
        ({"messages": [{"role": "user", "content": " "}]}, "non-whitespace"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "Hi"}]}, "end with a user message"),
        ({"messages": [{"content": "Hi"}]}, "malformed"),
        ({"tools": [{"name": "x" * 65, "input_schema": {"type": "object"}}]}, "does not match"),
        ({"tools": [{"name": "x", "input_schema": {"type": "object", "oneOf": []}}]}, "top level"),
    ],
)
def test_a_malformed_request_is_refused(provider, body, fault):
    body = {"model": "m", "stream": True, "messages": HELLO, **body}
    assert httpx2.post(provider.url + "/v1/messages", json=body, trust_env=False).status_code == 400
    assert fault in provider.faults[0] and provider.requests == []


def test_a_prompt_over_the_window_is_refused_without_a_fault(provider, claude):
    provider.context_window = 10
    with pytest.raises(anthropic.BadRequestError, match="too long"):
        claude()
    assert provider.faults == []

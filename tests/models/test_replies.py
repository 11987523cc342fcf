"""What comes back, on each protocol."""

import asyncio

import pytest

from corral.domain.messages import Text, Thinking, Tokens, ToolCall, ToolResult, ToolSpec
from corral.models import ModelError
from corral.testing import Call, Fail, Pause, Stop, Thought
from tests.models.support import MODELS, Asker, assistant, user


def calls(reply):
    return [part for part in reply.parts if isinstance(part, ToolCall)]


async def test_text_streams_and_parallel_calls_keep_their_order(ask, provider):
    provider.script = [["Let me ", "look.", Call("bash", {"z": 1, "a": "é"}, id="one"), Call("read", id="two")]]
    reply = await ask()
    assert reply.parts == (
        Text("Let me look."),
        ToolCall("one", "bash", {"z": 1, "a": "é"}),
        ToolCall("two", "read", {}),
    )
    assert list(reply.parts[1].input) == ["z", "a"]
    assert ask.seen.deltas == ["Let me ", "look."]
    assert reply.stop == "end"
    assert reply.tokens == ask.seen.counts[-1] == Tokens(provider.requests[0].tokens, 10)


async def test_a_character_split_between_deltas_is_joined_and_a_lone_half_is_replaced(ask, provider):
    provider.script = [["a\ud83d", "\ude00 \udc00 ", "\ud83d", Call("x", '{"s": "\\ud800", "n": 1e999}')]]
    reply = await ask()
    text = "".join(part.text for part in reply.parts if isinstance(part, Text))
    assert text == "".join(ask.seen.deltas) == "a😀 \ufffd \ufffd"
    assert calls(reply)[0].input == {"s": "\ufffd", "n": "inf"}


@pytest.mark.parametrize("arguments", ['{"command": "rm -rf /tmp/x', '{"command": "ls"}', ""])
async def test_the_last_call_before_the_token_limit_must_not_run(ask, provider, arguments):
    provider.script = [[Call("bash", {"command": "pwd"}), Call("bash", arguments), Stop("length")]]
    reply = await ask()
    whole, cut = calls(reply)
    assert reply.stop == "length"
    assert whole.fault is None
    assert "token limit" in cut.fault


async def test_a_call_at_the_limit_is_cut_off_whatever_the_finish_reason_says(ask, provider):
    provider.script = [Call("bash", {"command": "rm -rf /tmp/"})]
    assert "token limit" in calls(await ask(max_output_tokens=10))[0].fault


@pytest.mark.parametrize("arguments", ["not json", "[1]", "null", '{"a":' * 100 + "1" + "}" * 100])
async def test_arguments_that_are_no_object_give_a_fault_and_can_be_replayed(ask, provider, arguments):
    provider.script = [Call("bash", arguments), "Sorry."]
    (call,) = calls(await ask())
    assert "not run" in call.fault
    await ask(user("Go"), assistant(call), user(ToolResult(call.id, (Text(call.fault),), True)))
    assert [item.input for item in provider.requests[-1].items if item.kind == "call"] == [{}]


async def test_a_refusal_has_its_explanation_and_stops_the_calls(ask, provider):
    provider.script = [[Call("bash"), Stop("refusal")]]
    reply = await ask()
    assert (reply.stop, reply.refusal_explanation) == ("refusal", "The scripted model declines.")
    assert reply.refusal_category == ("cyber" if ask.model == "scripted" else None)
    assert "refusal" in calls(reply)[0].fault


async def test_thinking_goes_back_unchanged_and_only_to_its_own_model(ask, models, provider):
    provider.script = lambda _: [Thought("Let me see."), Call("bash")]
    reply = await ask()
    assert ask.seen.thoughts and not ask.seen.deltas
    history = user("Go"), assistant(*reply.parts), user(ToolResult(calls(reply)[0].id, (Text("ok"),)))
    for model in MODELS:
        await Asker(models, model)(*history)
        assert provider.requests[-1].texts("thinking") == (["Let me see."] if model == ask.model else [])
    assert provider.faults == []


@pytest.mark.parametrize(("model", "field"), [("scripted", "signature"), ("scripted-responses", "encrypted_content")])
async def test_thinking_that_the_provider_no_longer_accepts_is_dropped(models, provider, model, field):
    ask, provider.script = Asker(models, model), [[Thought("Hm."), "Hi."], "Still here."]
    thought, text = (await ask()).parts
    stale = Thinking(thought.origin, thought.payload | {field: "from-another-account"})
    assert (await ask(user("Hello"), assistant(stale, text), user("And?"))).parts == (Text("Still here."),)
    assert provider.requests[-1].texts("assistant") == ["Hi."]


async def test_long_tool_names_get_aliases_and_come_back_as_they_were(ask, provider):
    names = ["x" * 127 + "a", "x" * 127 + "b", "files.read", "files_read"]
    provider.script = lambda request: [Call(name) for name in request.tools]
    tools = [ToolSpec(name, "A tool.", {}) for name in names]
    reply = await ask(tools=tools)
    assert [call.name for call in reply.parts] == names
    await ask(user("Go"), assistant(*reply.parts), tools=tools)
    request = provider.requests[-1]
    assert [item.name for item in request.items if item.kind == "call"] == request.tools


@pytest.mark.parametrize(
    ("status", "message", "kind", "retryable"),
    [
        (529, "Overloaded", "overloaded", True),
        (429, "Slow down", "rate_limited", True),
        (500, "Oops", "failed", True),
        (402, "Pay up", "billing", False),
        (400, "Your credit balance is too low", "billing", False),
        (400, "prompt is too long: 9 tokens > 8 maximum", "too_long", False),
        (400, "This model's maximum context length is 8 tokens", "too_long", False),
        (400, "No", "rejected", False),
    ],
)
@pytest.mark.parametrize("before", [[], ["Some text"]], ids=["as a status", "in the stream"])
async def test_errors_are_sorted_and_not_retried(ask, provider, before, status, message, kind, retryable):
    provider.script = [[*before, Fail(status, message)]]
    with pytest.raises(ModelError, match=message) as caught:
        await ask()
    if before and status == 529 and ask.model != "scripted":
        kind = "failed"  # OpenAI's streams have one code for all of the server's troubles.
    assert (caught.value.kind, caught.value.retryable) == (kind, retryable)
    assert len(provider.requests) == 1


async def test_retry_after_is_passed_on(ask, provider):
    provider.script = [Fail(429, retry_after=7)]
    with pytest.raises(ModelError) as caught:
        await ask()
    assert caught.value.retry_after == 7


@pytest.mark.parametrize(("end", "words"), [(Stop("disconnect"), "before the reply"), (Pause(), "sent nothing")])
async def test_a_stream_that_stops_short_is_a_retryable_error(ask, provider, end, words):
    provider.script = [["Half", end], "Whole"]
    with pytest.raises(ModelError, match=words) as caught:
        await ask(silence_seconds=0.2 if end == Pause() else 60)
    assert caught.value.retryable
    assert (await ask()).parts == (Text("Whole"),)


async def test_a_slow_stream_outlasts_the_watchdog(models, provider):
    provider.script = [[".", Pause(0.1)] * 12]
    assert (await Asker(models, "scripted")(silence_seconds=1)).parts == (Text("." * 12),)


async def test_an_interrupted_request_has_reported_its_input(models, provider):
    ask, provider.script = Asker(models, "scripted"), [["Once upon", Pause()]]
    task = asyncio.create_task(ask())
    while not provider.requests or not ask.seen.deltas:
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ask.seen.counts[-1].input == provider.requests[0].tokens


async def test_a_provider_that_has_gone_is_named(ask, provider):
    await ask()
    provider.close()
    with pytest.raises(ModelError, match=provider.url) as caught:
        await ask()
    assert caught.value.retryable

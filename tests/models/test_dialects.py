"""Frames and errors that particular servers send."""

import pytest

from corral.domain.messages import Text, Tokens, ToolCall, ToolResult
from corral.models import ModelError
from tests.models.support import assistant, user

PROTOCOLS = ["anthropic", "openai", "openai-responses"]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def call(call_id, name, arguments, **more):
    return {"id": call_id, "function": {"name": name, "arguments": arguments}, **more}


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_key_that_the_provider_echoes_is_left_out(ask_peer, protocol):
    with pytest.raises(ModelError, match="Incorrect key") as caught:
        await ask_peer(protocol, (401, {"error": {"message": "Incorrect key: sk-very-secret"}}))()
    assert "very-secret" not in caught.value.message
    assert caught.value.kind == "rejected"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("answer", "words", "retryable"),
    [
        ((200, "<html>Sign in</html>"), "base URL", False),
        ((502, "<html>" + "Bad gateway\n" * 1000), "502", True),
        (["{not json"], "cannot be read", True),
        (["[]"], "cannot be read", True),
        ([{"error": "out of memory"}], "out of memory", True),
        ([], "before the reply", True),
    ],
)
async def test_nonsense_gives_one_short_line(ask_peer, protocol, answer, words, retryable):
    with pytest.raises(ModelError, match=words) as caught:
        await ask_peer(protocol, answer)()
    assert caught.value.retryable == retryable
    assert len(caught.value.message) < 700 and "\n" not in caught.value.message


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((429, {"error": {"code": "insufficient_quota", "message": "Check your plan."}}), "billing"),
        (
            (429, {"error": {"message": "Limit 30, Requested 40. The input or output tokens must be reduced."}}),
            "too_long",
        ),
        ([{"error": {"code": "403", "message": "Not for this team."}}], "rejected"),
    ],
)
async def test_an_error_that_no_wait_would_mend_is_not_retried(ask_peer, answer, kind):
    with pytest.raises(ModelError) as caught:
        await ask_peer("openai", answer)()
    assert (caught.value.kind, caught.value.retryable) == (kind, False)


@pytest.mark.parametrize(("status", "advice"), [(400, "true"), (500, "false")])
async def test_the_provider_has_the_last_word_on_a_retry(ask_peer, peer, status, advice):
    peer.reply_headers = {"x-should-retry": advice}
    with pytest.raises(ModelError) as caught:
        await ask_peer("anthropic", (status, "No."))()
    assert caught.value.retryable == (advice == "true")


@pytest.mark.parametrize("reason", ["server_timeout", "schema_enforcement_failed"])
async def test_a_reply_that_anthropic_gave_up_on_is_not_used(ask_peer, reason):
    frames = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "ls"}},
        {"type": "message_delta", "delta": {"stop_reason": reason}},
        {"type": "message_stop"},
    ]
    with pytest.raises(ModelError, match=reason) as caught:
        await ask_peer("anthropic", frames)()
    assert caught.value.retryable


@pytest.mark.parametrize("place", [{"index": 0}, {}])
async def test_calls_that_share_an_index_stay_apart(ask_peer, place):
    pieces = [call("a", "ls", "{", **place), call(None, None, "}", **place), call("b", "cat", {"x": 1}, **place)]
    reply = await ask_peer("openai", [*(chunk(tool_calls=[piece]) for piece in pieces), chunk("stop")])()
    assert reply.parts == (ToolCall("a", "ls", {}), ToolCall("b", "cat", {"x": 1}))


async def test_calls_without_ids_are_given_some(ask_peer):
    pieces = [call(None, "ls", "{}", index=0), call("", "ls", "{}", index=1)]
    reply = await ask_peer("openai", [chunk("tool_calls", tool_calls=pieces)])()
    assert len({part.id for part in reply.parts if part.id}) == 2


async def test_cached_tokens_are_counted_once(ask_peer):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 70}}
    reply = await ask_peer("openai", [chunk("stop", content="Hi"), {"choices": [], "usage": usage}])()
    assert reply.tokens == Tokens(input=30, output=5, cache_read=70)


async def test_anthropic_counts_accumulate_and_unknown_frames_are_skipped(ask_peer):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 9}
    frames = [
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "ping"},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "redacted_thinking", "data": "x"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "something_new"}},
        {"type": "content_block_start", "index": 2, "content_block": {"type": "tool_use", "id": "a", "name": "ls"}},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 5, "input_tokens": None},
        },
    ]
    reply = await ask_peer("anthropic", frames)()
    assert reply.tokens == Tokens(3, 5, 70, 9)
    assert reply.parts[0].payload == {"type": "redacted_thinking", "data": "x"}
    assert reply.parts[1:] == (ToolCall("a", "ls", {}),)


async def test_a_signature_on_a_call_goes_back_on_that_call(ask_peer, peer):
    signed = {"extra_content": {"google": {"thought_signature": "abc"}}}
    pieces = [call("a", "ls", "{}", index=0), call("b", "ls", "{}", index=1, **signed)]
    ask = ask_peer("openai", [chunk("tool_calls", tool_calls=pieces)])
    await ask(user("Go"), assistant(*(await ask()).parts), user(ToolResult("a", ()), ToolResult("b", ())))
    sent = peer.body["messages"][2]["tool_calls"]
    assert [call.get("extra_content") for call in sent] == [None, signed["extra_content"]]


async def test_the_phase_of_a_message_goes_back_with_it(ask_peer, peer):
    frames = [
        {"type": "response.output_item.added", "item": {"type": "reasoning", "id": "r"}},
        {"type": "response.output_item.done", "item": {"type": "reasoning", "id": "r", "summary": []}},
        {"type": "response.output_item.added", "item": {"type": "message", "id": "m", "phase": "commentary"}},
        {"type": "response.output_text.delta", "delta": "Looking."},
        {"type": "response.completed", "response": {}},
    ]
    ask = ask_peer("openai-responses", frames)
    await ask(user("Go"), assistant(*(await ask()).parts), user("And?"))
    assert peer.body["input"][1:-1] == [
        {"type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary"}
    ]


async def test_a_connection_that_closes_before_any_answer_is_replaced_once(ask_peer, peer):
    ask, peer.hang_ups = ask_peer("openai", [chunk("stop", content="Hi")]), 3
    with pytest.raises(ModelError, match="hung up"):
        await ask()
    assert (await ask()).parts == (Text("Hi"),)

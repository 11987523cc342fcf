"""A reply as the server-sent events of each protocol."""

import itertools
import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator

from corral.testing.request import Json, ProtocolName, Request
from corral.testing.rules import signature
from corral.testing.script import Call, Fail

OUTPUT_TOKENS = 10
_REFUSAL = "The scripted model declines."
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_OPENAI_CODES = {400: "invalid_prompt", 402: "insufficient_quota", 429: "rate_limit_exceeded"}


class Stream(ABC):
    def __init__(self, request: Request) -> None:
        self.request = request
        self.called = False

    @abstractmethod
    def start(self) -> Iterator[Json]: ...

    @abstractmethod
    def text(self, delta: str) -> Iterator[Json]: ...

    @abstractmethod
    def thought(self, text: str) -> Iterator[Json]: ...

    @abstractmethod
    def call(self, call_id: str, name: str, pieces: list[str]) -> Iterator[Json]: ...

    @abstractmethod
    def end(self, reason: str | None) -> Iterator[Json | str]: ...

    def fail(self, failure: Fail) -> Json:
        return error_body(self.request.protocol, failure)

    def use(self, call: Call) -> Iterator[Json]:
        self.called = True
        arguments = call.input if isinstance(call.input, str) else json.dumps(call.input)
        middle = len(arguments) // 2
        return self.call(call.id or _id("call"), call.name, [arguments[:middle], arguments[middle:]])

    def encode(self, frame: Json | str) -> bytes:
        if isinstance(frame, str):
            return f"data: {frame}\n\n".encode()
        name = f"event: {frame['type']}\n" if "type" in frame else ""
        return f"{name}data: {json.dumps(frame)}\n\n".encode()


class Messages(Stream):
    index = -1
    open: str | None = None

    def start(self) -> Iterator[Json]:
        usage = {"input_tokens": self.request.tokens, "output_tokens": 1}
        message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": self.request.model}
        yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}

    def text(self, delta: str) -> Iterator[Json]:
        if self.open != "text":
            yield from self._begin({"type": "text", "text": ""})
        yield self._delta("text_delta", text=delta)

    def thought(self, text: str) -> Iterator[Json]:
        yield from self._begin({"type": "thinking", "thinking": "", "signature": ""})
        yield self._delta("thinking_delta", thinking=text)
        yield self._delta("signature_delta", signature=signature(self.request.model, text))

    def call(self, call_id: str, name: str, pieces: list[str]) -> Iterator[Json]:
        yield from self._begin({"type": "tool_use", "id": call_id, "name": name, "input": {}})
        yield from (self._delta("input_json_delta", partial_json=piece) for piece in pieces)

    def end(self, reason: str | None) -> Iterator[Json]:
        yield from self._close()
        delta: Json = {"stop_reason": "tool_use" if self.called else "end_turn", "stop_sequence": None}
        if reason == "length":
            delta["stop_reason"] = "max_tokens"
        elif reason == "refusal":
            details = {"type": "refusal", "category": "cyber", "explanation": _REFUSAL}
            delta |= {"stop_reason": "refusal", "stop_details": details}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}
        yield {"type": "message_stop"}

    def _begin(self, block: Json) -> Iterator[Json]:
        yield from self._close()
        self.index, self.open = self.index + 1, block["type"]
        yield {"type": "content_block_start", "index": self.index, "content_block": block}

    def _delta(self, kind: str, **fields: str) -> Json:
        return {"type": "content_block_delta", "index": self.index, "delta": {"type": kind, **fields}}

    def _close(self) -> Iterator[Json]:
        if self.open:
            yield {"type": "content_block_stop", "index": self.index}


class Chat(Stream):
    index = -1

    def start(self) -> Iterator[Json]:
        yield self._delta(role="assistant", content=None)

    def text(self, delta: str) -> Iterator[Json]:
        yield self._delta(content=delta)

    def thought(self, text: str) -> Iterator[Json]:
        yield self._delta(reasoning_content=text)

    def call(self, call_id: str, name: str, pieces: list[str]) -> Iterator[Json]:
        self.index += 1
        head = {"index": self.index, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield self._delta(tool_calls=[head])
        yield from (self._delta(tool_calls=[{"index": self.index, "function": {"arguments": p}}]) for p in pieces)

    def end(self, reason: str | None) -> Iterator[Json | str]:
        if reason == "refusal":
            yield self._delta(refusal=_REFUSAL)
        yield self._delta("length" if reason == "length" else "tool_calls" if self.called else "stop")
        tokens = self.request.tokens
        usage = {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS}
        yield self._chunk(choices=[], usage=usage)
        yield "[DONE]"

    def _delta(self, finish: str | None = None, **delta: object) -> Json:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def _chunk(self, **fields: object) -> Json:
        return {
            "id": "chatcmpl-0",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": self.request.model,
        } | fields


class Responses(Stream):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.output: list[Json] = []
        self.numbers = itertools.count()

    def start(self) -> Iterator[Json]:
        yield self._response("created", status="in_progress")

    def text(self, delta: str) -> Iterator[Json]:
        if not self.output or self.output[-1]["type"] != "message":
            yield from self._message({"type": "output_text", "text": "", "annotations": []})
        self.output[-1]["content"][0]["text"] += delta
        yield self._event("output_text.delta", content_index=0, delta=delta, logprobs=[])

    def thought(self, text: str) -> Iterator[Json]:
        yield from self._begin({"type": "reasoning", "id": _id("rs"), "summary": []})
        summary = [{"type": "summary_text", "text": text}]
        self.output[-1] |= {"summary": summary, "encrypted_content": signature(self.request.model, text)}
        yield self._event("reasoning_summary_text.delta", summary_index=0, delta=text)

    def call(self, call_id: str, name: str, pieces: list[str]) -> Iterator[Json]:
        item = {"type": "function_call", "id": _id("fc"), "call_id": call_id, "name": name, "arguments": ""}
        yield from self._begin(item)
        item["arguments"] = "".join(pieces)
        yield from (self._event("function_call_arguments.delta", delta=piece) for piece in pieces)

    def end(self, reason: str | None) -> Iterator[Json]:
        if reason == "refusal":
            yield from self._message({"type": "refusal", "refusal": ""})
            self.output[-1]["content"][0]["refusal"] = _REFUSAL
            yield self._event("refusal.delta", content_index=0, delta=_REFUSAL)
        yield from self._close()
        usage = {
            "input_tokens": self.request.tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": self.request.tokens + OUTPUT_TOKENS,
        }
        if reason == "length":
            details = {"reason": "max_output_tokens"}
            yield self._response("incomplete", status="incomplete", usage=usage, incomplete_details=details)
        else:
            yield self._response("completed", status="completed", usage=usage)

    def fail(self, failure: Fail) -> Json:
        error = {"code": _OPENAI_CODES.get(failure.status, "server_error"), "message": failure.message}
        return self._response("failed", status="failed", error=error)

    def encode(self, frame: Json | str) -> bytes:
        return super().encode(frame if isinstance(frame, str) else {**frame, "sequence_number": next(self.numbers)})

    def _message(self, part: Json) -> Iterator[Json]:
        item: Json = {"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed", "content": []}
        yield from self._begin(item)
        item["content"].append(part)
        yield self._event("content_part.added", content_index=0, part=part)

    def _begin(self, item: Json) -> Iterator[Json]:
        yield from self._close()
        self.output.append(item)
        yield self._event("output_item.added", item=item)

    def _close(self) -> Iterator[Json]:
        if self.output:
            yield self._event("output_item.done", item=self.output[-1])

    def _event(self, kind: str, **fields: object) -> Json:
        place = {} if "item" in fields else {"item_id": self.output[-1]["id"]}
        return {"type": f"response.{kind}", "output_index": len(self.output) - 1, **place, **fields}

    def _response(self, kind: str, **fields: object) -> Json:
        head = {"id": "resp_0", "object": "response", "created_at": 0, "model": self.request.model}
        tools = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        return {"type": f"response.{kind}", "response": {**head, **tools, "output": self.output, **fields}}


STREAMS: dict[ProtocolName, type[Stream]] = {"anthropic": Messages, "openai": Chat, "openai-responses": Responses}


def error_body(protocol: ProtocolName, failure: Fail) -> Json:
    if protocol == "anthropic":
        kind = _ERROR_TYPES.get(failure.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": failure.message}}
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    return {"error": {"type": kind, "code": _OPENAI_CODES.get(failure.status), "message": failure.message}}


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"

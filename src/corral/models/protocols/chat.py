"""OpenAI's Chat Completions, which Ollama, vLLM, llama.cpp and most gateways speak as well."""

from collections.abc import Iterable, Iterator

from corral.domain import json
from corral.domain.json import JsonObject
from corral.domain.messages import Media, Part, Text, Thinking, ToolCall, ToolResult
from corral.models.draft import Draft, OpenCall
from corral.models.failures import StreamError
from corral.models.history import Turn
from corral.models.media.attachment import PDF
from corral.models.prompt import Prompt
from corral.models.protocols import Adapter, Post, given
from corral.models.protocols.openai import PDF_NAME, options, result_text, tokens

_REASONING_FIELDS = ("reasoning_content", "reasoning")


def write(prompt: Prompt) -> Post:
    request = prompt.request
    system = [{"role": "system", "content": request.system}] if request.system.strip() else []
    tools = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.input_schema}}
        for t in prompt.tools
    ]
    body = options(prompt) | given(
        **{request.profile.max_tokens_field: request.profile.max_output_tokens},
        stream_options={"include_usage": True},
        reasoning_effort=request.config.effort and request.config.effort.type,
        tools=tools or None,
        messages=[*system, *prompt.encode(prompt.turns, _messages)],
    )
    return Post("/chat/completions", body)


def _messages(turn: Turn, prompt: Prompt) -> Iterable[JsonObject]:
    return [_assistant(turn.parts)] if turn.role == "assistant" else _user(turn.parts, prompt)


def _assistant(parts: list[Part]) -> JsonObject:
    message: JsonObject = {"role": "assistant"}
    texts, calls = [], []
    extras: JsonObject = {}
    for part in parts:
        if isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": json.text(part.input)}
            calls.append({"id": part.id, "type": "function", "function": function})
        elif isinstance(part, Text):
            texts.append(part.text)
        elif isinstance(part, Thinking):
            message |= part.payload.get("message", {})
            extras |= part.payload.get("calls", {})
    message["content"] = "\n\n".join(texts) or None
    if calls:
        message["tool_calls"] = [call | extras.get(str(n), {}) for n, call in enumerate(calls)] if extras else calls
    return message


def _user(parts: list[Part], prompt: Prompt) -> Iterator[JsonObject]:
    content: list[Text | Media] = []
    for part in parts:
        if isinstance(part, ToolResult):
            yield {"role": "tool", "tool_call_id": part.call_id, "content": result_text(part)}
            # A tool message holds only text.
            if media := [item for item in part.content if isinstance(item, Media)]:
                content += [Text(f"Attached to the result of {part.call_id}:"), *media]
        elif isinstance(part, Text | Media):
            content.append(part)
    if content:
        # Some servers' templates can render only a plain string.
        texts = [part.text for part in content if isinstance(part, Text)]
        plain = len(texts) == len(content)
        yield {"role": "user", "content": "\n\n".join(texts) if plain else [_block(p, prompt) for p in content]}


def _block(part: Text | Media, prompt: Prompt) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    attachment = prompt.attachments[part.digest]
    if attachment.media_type == PDF:
        return {"type": "file", "file": {"filename": PDF_NAME, "file_data": attachment.url}}
    return {"type": "image_url", "image_url": {"url": attachment.url}}


class Reader:
    def __init__(self, draft: Draft) -> None:
        self.done = False
        self._draft = draft
        self._kept = draft.keep({})
        """Fields to send back: on the message, and on each call by its position."""
        self._calls: list[OpenCall] = []
        self._positions: dict[int | None, int] = {}

    def read(self, frame: JsonObject) -> None:
        if frame.get("error") or frame.get("object") == "error":
            raise StreamError(frame)
        if usage := frame.get("usage"):
            self._draft.usage(tokens(usage, "prompt_tokens", "completion_tokens"))
        for choice in frame.get("choices") or ():
            self._delta(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                self._finish(reason)

    def _delta(self, delta: JsonObject) -> None:
        for field in _REASONING_FIELDS:
            if thought := delta.get(field):
                message = self._kept.setdefault("message", {})
                message[field] = message.get(field, "") + thought
                self._draft.thinking(thought)
        if text := delta.get("content"):
            self._draft.text(text)
        if refusal := delta.get("refusal"):
            self._draft.refusal(refusal)
        for piece in delta.get("tool_calls") or ():
            self._call(piece)

    def _call(self, piece: JsonObject) -> None:
        function, index, call_id = piece.get("function") or {}, piece.get("index"), piece.get("id")
        position = self._positions.get(index)
        # Some servers give every call the same index, or none. A new id with a name is then a new call.
        if position is None or (call_id and function.get("name") and call_id != self._calls[position].id):
            position = self._positions[index] = len(self._calls)
            self._calls.append(self._draft.call(call_id, None))
        call = self._calls[position]
        call.name = call.name or function.get("name") or ""
        if arguments := function.get("arguments"):
            call.arguments.append(self._draft.grow(arguments if isinstance(arguments, str) else json.text(arguments)))
        if extra := piece.get("extra_content"):  # Gemini signs its calls, and refuses them back unsigned.
            self._kept.setdefault("calls", {})[str(position)] = {"extra_content": extra}

    def _finish(self, reason: str) -> None:
        if reason in ("error", "abort"):
            raise StreamError(f"the reply ended with finish_reason {reason}")
        self.done = True
        if reason == "length":
            self._draft.stop = "length"
        elif reason == "content_filter":
            self._draft.stop = "refusal"


ADAPTER = Adapter(write, Reader)

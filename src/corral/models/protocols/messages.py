"""Anthropic's Messages API."""

from corral.domain import json
from corral.domain.json import JsonObject
from corral.domain.messages import Media, Part, Text, Tokens, ToolCall, ToolResult
from corral.models.draft import Draft, OpenCall, count
from corral.models.exchange import Stop
from corral.models.failures import StreamError
from corral.models.history import Turn
from corral.models.media.attachment import PDF
from corral.models.prompt import Prompt
from corral.models.protocols import Adapter, Post, given

_STOPS: dict[str, Stop] = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}
_UNUSABLE = ("server_timeout", "schema_enforcement_failed")
"""Such a reply is to be thrown away, and its calls must not run."""
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def write(prompt: Prompt) -> Post:
    request, profile, config = prompt.request, prompt.request.profile, prompt.request.config
    system: list[JsonObject] = [{"type": "text", "text": request.system}] if request.system.strip() else []
    tools: list[JsonObject] = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema} for tool in prompt.tools
    ]
    latest = [message for turn in prompt.turns[-3:] for message in _messages(turn, prompt)]
    if profile.cache_marks:
        # A mark finds an entry at most 20 blocks back, so the end of the previous request gets one as well.
        for blocks in (system or tools, *(message["content"] for message in latest[::2])):
            if blocks:
                blocks[-1]["cache_control"] = {"type": "ephemeral"}
    betas = ["fast-mode-2026-02-01"] if config.speed == "fast" else []
    thinking: JsonObject | None = {"type": "adaptive"} if profile.thinking else None
    if thinking and profile.bound_thinking:
        thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        betas.append("thinking-binding-controls-2026-08-01")
    body = given(
        model=prompt.model,
        max_tokens=profile.max_output_tokens,
        stream=True,
        thinking=thinking,
        output_config=config.effort and {"effort": config.effort.type},
        speed="fast" if config.speed == "fast" else None,
        inference_geo=config.inference_geo,
        temperature=profile.temperature,
        tools=tools or None,
        system=system or None,
        messages=[*prompt.encode(prompt.turns[:-3], _messages), *latest],
    )
    return Post("/v1/messages", body, {"anthropic-beta": ",".join(betas)} if betas else {})


def _messages(turn: Turn, prompt: Prompt) -> list[JsonObject]:
    return [{"role": turn.role, "content": [_block(part, prompt) for part in turn.parts]}]


def _block(part: Part, prompt: Prompt) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.input}
    if isinstance(part, ToolResult):
        block = {
            "type": "tool_result",
            "tool_use_id": part.call_id,
            "content": [_block(p, prompt) for p in part.content],
        }
        return {**block, "is_error": True} if part.is_error else block
    if isinstance(part, Media):
        attachment = prompt.attachments[part.digest]
        source = {"type": "base64", "media_type": attachment.media_type, "data": attachment.base64}
        if attachment.media_type == PDF:
            return given(type="document", source=source, title=(part.title or "").strip()[:500] or None)
        return {"type": "image", "source": source}
    return part.payload


class Reader:
    def __init__(self, draft: Draft) -> None:
        self.done = False
        self._draft = draft
        self._calls: dict[int, OpenCall] = {}
        self._whole: set[int] = set()
        self._thoughts: dict[int, JsonObject] = {}
        self._usage: JsonObject = {}

    def read(self, frame: JsonObject) -> None:
        match frame.get("type"):
            case "content_block_delta":
                self._delta(frame["index"], frame["delta"])
            case "content_block_start":
                self._start(frame["index"], frame["content_block"])
            case "message_start":
                self._count(frame["message"].get("usage"))
            case "message_delta":
                self._count(frame.get("usage"))
                self._stop(frame["delta"])
            case "message_stop":
                self.done = True
            case "error" | None:
                raise StreamError(frame)

    def _start(self, index: int, block: JsonObject) -> None:
        match block["type"]:
            case "text":
                self._draft.text(block.get("text") or "")
            case "tool_use":
                call = self._calls[index] = self._draft.call(block.get("id"), block.get("name"))
                if block.get("input"):  # Some gateways send the whole input here, and no deltas.
                    call.arguments.append(json.text(json.clean(block["input"])))
                    self._whole.add(index)
            case "thinking":
                self._thoughts[index] = self._draft.keep({"thinking": "", "signature": ""} | block)
                self._draft.thinking()
            case "redacted_thinking":
                self._draft.keep(block)
                self._draft.thinking()

    def _delta(self, index: int, delta: JsonObject) -> None:
        match delta["type"]:
            case "text_delta":
                self._draft.text(delta["text"])
            case "input_json_delta" if index in self._calls and index not in self._whole:
                self._calls[index].arguments.append(self._draft.grow(delta["partial_json"]))
            case "thinking_delta":
                self._thoughts[index]["thinking"] += delta["thinking"]
                self._draft.thinking(delta["thinking"])
            case "signature_delta":
                self._thoughts[index]["signature"] = delta["signature"]

    def _count(self, usage: JsonObject | None) -> None:
        self._usage |= {name: value for name, value in (usage or {}).items() if value is not None}
        self._draft.usage(Tokens(*(count(self._usage, name) for name in _COUNTS)))

    def _stop(self, delta: JsonObject) -> None:
        if (reason := delta.get("stop_reason")) in _UNUSABLE:
            raise StreamError(f"the reply ended with stop_reason {reason}")
        if reason:
            self.done = True
            self._draft.stop = _STOPS.get(reason, "end")
        if reason == "refusal" and (details := delta.get("stop_details")):
            self._draft.refusal_category = details.get("category")
            self._draft.refusal_explanation = details.get("explanation")


ADAPTER = Adapter(write, Reader)

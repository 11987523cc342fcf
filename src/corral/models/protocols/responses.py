"""OpenAI's Responses API, without its server-side state: the log is the only record of a conversation."""

from collections.abc import Iterator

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


def write(prompt: Prompt) -> Post:
    request = prompt.request
    # Strict mode is the default here, and would make every optional argument required.
    tools = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": t.input_schema,
            "strict": False,
        }
        for t in prompt.tools
    ]
    body = options(prompt) | given(
        store=False,
        max_output_tokens=request.profile.max_output_tokens,
        include=["reasoning.encrypted_content"] if request.profile.thinking else None,
        reasoning=request.config.effort and {"effort": request.config.effort.type},
        instructions=request.system if request.system.strip() else None,
        tools=tools or None,
        input=prompt.encode(prompt.turns, _items),
    )
    return Post("/responses", body)


def _items(turn: Turn, prompt: Prompt) -> Iterator[JsonObject]:
    return _assistant(turn.parts) if turn.role == "assistant" else _user(turn.parts, prompt)


def _assistant(parts: list[Part]) -> Iterator[JsonObject]:
    phase = None
    for part in parts:
        if isinstance(part, ToolCall):
            yield {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": json.text(part.input)}
        elif isinstance(part, Text):
            yield given(type="message", role="assistant", content=part.text, phase=phase)
            phase = None
        elif isinstance(part, Thinking) and part.payload["type"] == "phase":
            phase = part.payload["phase"]
        elif isinstance(part, Thinking):
            yield part.payload


def _user(parts: list[Part], prompt: Prompt) -> Iterator[JsonObject]:
    content = []
    for part in parts:
        if isinstance(part, ToolResult):
            text = result_text(part)
            media = [item for item in part.content if isinstance(item, Media)]
            output = [_block(Text(text), prompt), *(_block(item, prompt) for item in media)] if media else text
            yield {"type": "function_call_output", "call_id": part.call_id, "output": output}
        elif isinstance(part, Text | Media):
            content.append(_block(part, prompt))
    if content:
        yield {"type": "message", "role": "user", "content": content}


def _block(part: Text | Media, prompt: Prompt) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    attachment = prompt.attachments[part.digest]
    if attachment.media_type == PDF:
        return {"type": "input_file", "filename": PDF_NAME, "file_data": attachment.url}
    return {"type": "input_image", "image_url": attachment.url, "detail": "auto"}


class Reader:
    def __init__(self, draft: Draft) -> None:
        self.done = False
        self._draft = draft
        self._calls: dict[str, OpenCall] = {}
        self._thoughts: dict[str, JsonObject] = {}

    def read(self, frame: JsonObject) -> None:
        match frame.get("type"):
            case "response.output_text.delta":
                self._draft.text(frame["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._draft.thinking(frame["delta"])
            case "response.function_call_arguments.delta":
                if call := self._calls.get(frame["item_id"]):
                    call.arguments.append(self._draft.grow(frame["delta"]))
            case "response.refusal.delta":
                self._draft.refusal(frame["delta"])
            case "response.output_item.added":
                self._begin(frame["item"])
            case "response.output_item.done":
                self._end(frame["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._finish(frame["response"], frame["type"].removeprefix("response."))
            case "error" | None:
                raise StreamError(frame)

    def _begin(self, item: JsonObject) -> None:
        match item["type"]:
            case "function_call":
                self._calls[item.get("id") or item["call_id"]] = self._draft.call(item["call_id"], item["name"])
            case "reasoning":
                self._thoughts[item["id"]] = self._draft.keep({})
                self._draft.thinking()
            case "message" if item.get("phase"):
                self._draft.keep({"type": "phase", "phase": item["phase"]})

    def _end(self, item: JsonObject) -> None:
        match item["type"]:
            case "function_call":
                key = item.get("id") or item["call_id"]
                if key not in self._calls:
                    self._begin(item)
                self._calls[key].arguments = [str(item["arguments"])]
            # A bare id refers to state on the server, and none is stored.
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                if item["id"] not in self._thoughts:
                    self._begin(item)
                fields = {name: item.get(name) or None for name in ("type", "id", "content", "encrypted_content")}
                self._thoughts[item["id"]] |= given(**fields, summary=item.get("summary") or [])

    def _finish(self, response: JsonObject, status: str) -> None:
        if usage := response.get("usage"):
            self._draft.usage(tokens(usage, "input_tokens", "output_tokens"))
        if status == "failed":
            raise StreamError(response.get("error"))
        if status == "incomplete":
            filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
            self._draft.stop = "refusal" if filtered else "length"
        self.done = True


ADAPTER = Adapter(write, Reader)

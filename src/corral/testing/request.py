"""A model request in one form, whichever protocol it came in."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]
ProtocolName: TypeAlias = Literal["anthropic", "openai", "openai-responses"]
Kind: TypeAlias = Literal["system", "user", "assistant", "thinking", "call", "result", "image", "document"]

_MEDIA: dict[str, Kind] = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("document", "file", "input_file"), "document"),
}


@dataclass(frozen=True, slots=True)
class Item:
    """One piece of the history. Media inside a tool result follow it as items of their own."""

    kind: Kind
    text: str = ""
    """For media, a data URL."""
    id: str = ""
    """The call's id, on a call and on its result. On thinking, the signature."""
    name: str = ""
    input: Json = field(default_factory=dict)
    is_error: bool = False
    """Only Anthropic's protocol has this flag."""


@dataclass(frozen=True)
class Request:
    protocol: ProtocolName
    model: str
    system: str
    tools: list[str]
    items: list[Item]
    tokens: int
    """What the reply reports as input: a quarter of the body's bytes."""
    body: Json = field(repr=False)
    headers: dict[str, str] = field(repr=False)

    def texts(self, kind: Kind) -> list[str]:
        return [item.text for item in self.items if item.kind == kind]

    @property
    def results(self) -> list[str]:
        return self.texts("result")


def read(protocol: ProtocolName, raw: bytes, headers: dict[str, str]) -> Request:
    body = json.loads(raw)
    system = _text(body.get("system") or body.get("instructions"))
    entries = body["input" if protocol == "openai-responses" else "messages"]
    items = [item for entry in entries for item in _entry(entry)]
    if protocol == "openai" and items and items[0].kind == "system":
        system = items.pop(0).text
    tools = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
    return Request(protocol, body["model"], system, tools, items, len(raw) // 4, body, headers)


def _entry(entry: Json) -> Iterator[Item]:
    match entry:
        case {"type": "function_call"}:
            yield Item("call", id=entry["call_id"], name=entry["name"], input=json.loads(entry["arguments"]))
        case {"type": "function_call_output"}:
            yield from _result(entry["call_id"], entry["output"])
        case {"type": "reasoning"}:
            yield Item("thinking", _text(entry["summary"]), id=entry["encrypted_content"])
        case {"role": "tool"}:
            yield from _result(entry["tool_call_id"], entry["content"])
        case _:
            if "reasoning_content" in entry:
                yield Item("thinking", entry["reasoning_content"])
            for block in _blocks(entry.get("content")):
                yield from _block("system" if entry["role"] == "developer" else entry["role"], block)
            for call in entry.get("tool_calls", ()):
                function = call["function"]
                yield Item("call", id=call["id"], name=function["name"], input=json.loads(function["arguments"]))


def _block(role: Kind, block: Json) -> Iterator[Item]:
    match block["type"]:
        case "tool_use":
            yield Item("call", id=block["id"], name=block["name"], input=block["input"])
        case "tool_result":
            yield from _result(block["tool_use_id"], block.get("content"), block.get("is_error", False))
        case "thinking":
            yield Item("thinking", block["thinking"], id=block["signature"])
        case kind if kind in _MEDIA:
            yield Item(_MEDIA[kind], _data_url(block))
        case _:
            yield Item(role, block["text"])


def _result(call_id: str, content: str | list[Json] | None, is_error: bool = False) -> Iterator[Item]:
    yield Item("result", _text(content), id=call_id, is_error=is_error)
    yield from (Item(_MEDIA[block["type"]], _data_url(block)) for block in _blocks(content) if block["type"] in _MEDIA)


def _data_url(block: Json) -> str:
    match block:
        case {"source": source}:
            return f"data:{source['media_type']};base64,{source['data']}"
        case {"image_url": {"url": url}} | {"image_url": url} | {"file": {"file_data": url}} | {"file_data": url}:
            return str(url)
    raise ValueError(f"{block['type']} block without data")


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content: str | list[Json] | None) -> str:
    return "\n".join(block["text"] for block in _blocks(content) if "text" in block)

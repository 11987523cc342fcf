"""The reasons for which real providers refuse a request."""

import hashlib
import re
from collections.abc import Iterator

from corral.testing.request import Request

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_MOST_CACHE_MARKS = 4


def signature(model: str, thought: str) -> str:
    return hashlib.sha256(ascii((model, thought)).encode()).hexdigest()


def faults(request: Request) -> Iterator[str]:
    yield from _tool_faults(request)
    yield from _history_faults(request)
    if request.protocol == "anthropic":
        yield from _anthropic_faults(request)


def _tool_faults(request: Request) -> Iterator[str]:
    if len(set(request.tools)) < len(request.tools):
        yield "tool names must be unique"
    for name, tool in zip(request.tools, request.body.get("tools", ()), strict=True):
        schema = tool.get("input_schema") or tool.get("function", tool).get("parameters", {})
        if not _NAME.fullmatch(name):
            yield f"tool name {name!r} does not match {_NAME.pattern}"
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
            yield f"the schema of {name} must be an object, without oneOf, anyOf or allOf at the top level"


def _history_faults(request: Request) -> Iterator[str]:
    if not request.items or request.items[-1].kind in ("assistant", "thinking"):
        yield "the conversation must end with a user message"
    seen: set[str] = set()
    unanswered: set[str] = set()
    answering, signed = False, request.protocol != "openai"
    for item in request.items:
        if item.kind == "result":
            if item.id not in unanswered:
                yield f"the result for {item.id} does not follow its call"
            unanswered.discard(item.id)
            answering = bool(unanswered)
        elif unanswered and (item.kind in ("user", "system") or (answering and item.kind in ("assistant", "call"))):
            yield f"calls without results: {sorted(unanswered)}"
        elif item.kind == "call":
            if item.id in seen or not _NAME.fullmatch(item.id) or not _NAME.fullmatch(item.name):
                yield f"call {item.id!r} to {item.name!r} needs a valid name and a valid, unique id"
            seen.add(item.id)
            unanswered.add(item.id)
        elif item.kind == "thinking" and signed and item.id != signature(request.model, item.text):
            yield "invalid signature on a thinking block"
    if unanswered:
        yield f"calls without results: {sorted(unanswered)}"


def _anthropic_faults(request: Request) -> Iterator[str]:
    body = request.body
    if body["messages"] and body["messages"][0]["role"] != "user":
        yield "the first message must use the user role"
    if not all(message["content"] for message in body["messages"]):
        yield "all messages must have non-empty content"
    if any(item.kind in ("user", "assistant") and not item.text.strip() for item in request.items):
        yield "text content blocks must contain non-whitespace text"
    if any(item.is_error and not item.text for item in request.items):
        yield "content cannot be empty if is_error is true"
    lists = [body.get("system"), body.get("tools"), *(message["content"] for message in body["messages"])]
    marks = sum("cache_control" in block for blocks in lists if isinstance(blocks, list) for block in blocks)
    if marks > _MOST_CACHE_MARKS:
        yield f"a maximum of {_MOST_CACHE_MARKS} blocks with cache_control may be provided"

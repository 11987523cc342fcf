"""What users, models and tools wrote, as the GenAI conventions' attributes. It is sent only on request."""

from collections.abc import Sequence

from corral.domain import json
from corral.domain.events.calls import Result, Use
from corral.domain.json import JsonObject
from corral.store.log import Entry

MOST_EVENTS = 20
LONGEST_TEXT = 16_000

INPUT = ["user.message", "agent.thread_message_received"]
REPLY = ["agent.message", "agent.tool_use", "agent.mcp_tool_use", "agent.custom_tool_use", "corral.tool_use"]


def of_input(system: str | None, entries: Sequence[Entry]) -> dict[str, str | None]:
    messages = [{"role": "user", "parts": _parts(json.loads(entry.body))} for entry in entries]
    return {
        "gen_ai.system_instructions": system and json.text([_text(system)]),
        "gen_ai.input.messages": json.text(messages) if messages else None,
    }


def of_reply(entries: Sequence[Entry]) -> dict[str, str]:
    parts = [part for entry in entries for part in _parts(json.loads(entry.body))]
    reason = "tool_call" if any(part["type"] == "tool_call" for part in parts) else "stop"
    message = {"role": "assistant", "parts": parts, "finish_reason": reason}
    return {"gen_ai.output.messages": json.text([message])} if parts else {}


def of_call(use: Use, result: Result) -> dict[str, str]:
    said = "\n".join(getattr(block, "text", f"[{block.type}]") for block in result.content)
    return {"gen_ai.tool.call.arguments": _cut(json.text(use.input)), "gen_ai.tool.call.result": _cut(said)}


def _parts(event: JsonObject) -> list[JsonObject]:
    if "input" not in event:
        return [_text(block.get("text", f"[{block['type']}]")) for block in event["content"]]
    written = json.text(event["input"])
    arguments = event["input"] if len(written) <= LONGEST_TEXT else _cut(written)
    return [{"type": "tool_call", "id": event["id"], "name": event["name"], "arguments": arguments}]


def _text(text: str) -> JsonObject:
    return {"type": "text", "content": _cut(text)}


def _cut(text: str) -> str:
    return (
        text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]} [{len(text) - LONGEST_TEXT:,} more characters]"
    )

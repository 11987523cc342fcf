"""What a person wants to know of a log: messages, calls with their results, and totals. It does no I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from corral.domain.json import JsonObject

_TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


@dataclass(frozen=True)
class Prompt:
    step: int
    text: str


@dataclass(frozen=True)
class Remark:
    step: int
    text: str


@dataclass
class Call:
    step: int
    id: str
    name: str
    input: JsonObject
    started_at: datetime
    needs_approval: bool
    dispatched: bool = False
    output: str | None = None
    failed: bool = False
    seconds: float = 0


@dataclass(frozen=True)
class Notice:
    text: str
    failed: bool = False


Entry: TypeAlias = Prompt | Remark | Call | Notice


class Transcript:
    """A step is a user's message, or one reply of the model with its calls."""

    def __init__(self) -> None:
        self.open_calls: dict[str, Call] = {}
        self.reply = ""  # The model's latest words. What follows them shows whether they are the answer.
        self.error: str | None = None
        self.interrupted = False
        self.calls = 0
        self.tokens = 0
        self.cost: float | None = None
        self.started_at: datetime | None = None
        self.ended_at: datetime | None = None
        self.step = 0
        self._reply_has_step = False

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds() if self.started_at and self.ended_at else 0

    def add(self, event: JsonObject) -> list[Entry]:
        """Returns the entries that this event completes."""
        if not event.get("processed_at"):
            return []
        self.ended_at = at = datetime.fromisoformat(event["processed_at"])
        self.started_at = self.started_at or at
        return list(self._entries(event, at))

    def release_reply(self) -> list[Entry]:
        reply, self.reply = self.reply, ""
        return [Remark(self.step, reply)] if reply.strip() else []

    def _entries(self, event: JsonObject, at: datetime) -> Iterator[Entry]:
        match event["type"]:
            case "user.message":
                yield from self.release_reply()
                self.step += 1
                self.interrupted = False
                yield Prompt(self.step, _text(event))
            case "span.model_request_start":
                yield from self.release_reply()
                self._reply_has_step = False
            case "agent.message":
                self._count_reply()
                self.reply += _text(event)
            case "agent.tool_use" | "agent.mcp_tool_use" | "agent.custom_tool_use":
                self._count_reply()
                yield from self.release_reply()
                self.calls += 1
                asks = event.get("evaluated_permission") == "ask"
                self.open_calls[event["id"]] = Call(self.step, event["id"], event["name"], event["input"], at, asks)
            case "user.tool_confirmation" if call := self.open_calls.get(event["tool_use_id"]):
                call.needs_approval, call.started_at = False, at
            case "corral.call_bound" if (call := self.open_calls.get(event["tool_use_id"])) and not call.dispatched:
                call.dispatched, call.started_at = True, at
            case "agent.tool_result" | "agent.mcp_tool_result" | "user.tool_result" | "user.custom_tool_result":
                call_id = event.get("tool_use_id") or event.get("mcp_tool_use_id") or event["custom_tool_use_id"]
                if call := self.open_calls.pop(call_id, None):
                    call.output, call.failed = _text(event), bool(event.get("is_error"))
                    call.seconds = (at - call.started_at).total_seconds()
                    yield call
            case "span.model_request_end":
                self.tokens += sum(event["model_usage"].get(name) or 0 for name in _TOKEN_COUNTS)
                if (cost := (event.get("corral") or {}).get("cost_usd")) is not None:
                    self.cost = (self.cost or 0) + cost
            case "session.error":
                yield from self.release_reply()
                self.error = event["error"]["message"]
                retrying = event["error"]["retry_status"]["type"] == "retrying"
                yield Notice(f"{self.error}{' (retrying)' if retrying else ''}", failed=True)
            case "user.interrupt":
                yield from self.release_reply()
                self.interrupted = True
                yield Notice("Interrupted.")
            case "agent.thread_context_compacted":
                yield from self.release_reply()
                yield Notice("The context was compacted.")

    def _count_reply(self) -> None:
        self.step += not self._reply_has_step
        self._reply_has_step = True


def _text(event: JsonObject) -> str:
    blocks = event.get("content") or []
    return "\n".join(block["text"] if block["type"] == "text" else f"[{block['type']}]" for block in blocks)

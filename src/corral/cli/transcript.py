"""What a person wants to know of a log: messages, calls with their results, and totals. It does no I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from corral.cli import context_events
from corral.cli.lineage import Lineage
from corral.domain.json import JsonObject

_TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_RESULTS = (
    *("agent.tool_result", "agent.mcp_tool_result", "corral.tool_result"),
    *("user.tool_result", "user.custom_tool_result"),
)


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
    routine: bool = False


Entry: TypeAlias = Prompt | Remark | Call | Notice


class Transcript:
    """A step is a user's message, or one reply of the model with its calls."""

    def __init__(self) -> None:
        self.open_calls: dict[str, Call] = {}
        self.reply = ""  # The model's latest words. What follows them shows whether they are the answer.
        self.error: str | None = None
        self.question: str | None = None
        self.interrupted = False
        self.calls = 0
        self.tokens = 0
        self.cost: float | None = None
        self.started_at: datetime | None = None
        self.ended_at: datetime | None = None
        self.step = 0
        self.lineage = Lineage()
        self._reply_has_step = False
        self._after_reply: list[Entry] = []

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds() if self.started_at and self.ended_at else 0

    def add(self, event: JsonObject) -> list[Entry]:
        """Returns the entries that this event completes."""
        if not event.get("processed_at"):
            return []
        self.ended_at = at = datetime.fromisoformat(event["processed_at"])
        self.started_at = self.started_at or at
        self.lineage.mark(event["id"])
        self._charge(event)
        entries, notices = list(self._entries(event, at)), list(self._context_notices(event))
        if not self.reply:
            return [*entries, *notices]
        self._after_reply += notices  # A pin that follows the answer must not turn it into a remark.
        return entries

    def release_reply(self) -> list[Entry]:
        reply, self.reply = self.reply, ""
        later, self._after_reply = self._after_reply, []
        return [Remark(self.step, reply), *later] if reply.strip() else later

    def _entries(self, event: JsonObject, at: datetime) -> Iterator[Entry]:
        match event["type"]:
            case "user.message":
                yield from self.release_reply()
                self._next_step()
                self.interrupted, self.question = False, None
                yield Prompt(self.step, _text(event))
            case "span.model_request_start":
                yield from self.release_reply()
                self._reply_has_step = False
            case "agent.message":
                self._count_reply()
                self.reply += _text(event)
            case "agent.tool_use" | "agent.mcp_tool_use" | "agent.custom_tool_use" | "corral.tool_use":
                self._count_reply()
                yield from self.release_reply()
                self.calls += 1
                asks = event.get("evaluated_permission") == "ask"
                self.open_calls[event["id"]] = Call(self.step, event["id"], event["name"], event["input"], at, asks)
            case "user.tool_confirmation" if call := self.open_calls.get(event["tool_use_id"]):
                call.needs_approval, call.started_at = False, at
            case "corral.call_bound" if (call := self.open_calls.get(event["tool_use_id"])) and not call.dispatched:
                call.dispatched, call.started_at = True, at
            case kind if kind in _RESULTS:
                call_id = event.get("tool_use_id") or event.get("mcp_tool_use_id") or event["custom_tool_use_id"]
                if call := self.open_calls.pop(call_id, None):
                    call.output, call.failed = _text(event), bool(event.get("is_error"))
                    call.seconds = (at - call.started_at).total_seconds()
                    if call.failed or (kind, call.name) != ("corral.tool_result", "ask_user"):  # The question shows it.
                        yield call
            case "corral.question_asked":
                self.question = "\n\n".join(filter(None, [self.question, self.reply]))
                self.reply = f"? {self.reply}"
                yield from self.release_reply()
            case "session.error":
                yield from self.release_reply()
                self.error = event["error"]["message"]
                retrying = event["error"]["retry_status"]["type"] == "retrying"
                yield Notice(f"{self.error}{' (retrying)' if retrying else ''}", failed=True)
            case "user.interrupt":
                yield from self.release_reply()
                self.interrupted = True
                yield Notice("Interrupted.")
            case "corral.rewound":
                yield from self.release_reply()
                self.question = None
                yield Notice(context_events.follow_rewind(self.lineage, event))

    def _context_notices(self, event: JsonObject) -> Iterator[Entry]:
        if words := context_events.describe(event):
            yield Notice(words, routine=event.get("kind") != "loop_warning")
        if fault := event.get("summary_fault"):
            yield Notice(fault, failed=True)

    def _charge(self, event: JsonObject) -> None:
        if usage := event.get("model_usage"):
            self.tokens += sum(usage.get(name) or 0 for name in _TOKEN_COUNTS)
            if (cost := (event.get("corral") or {}).get("cost_usd")) is not None:
                self.cost = (self.cost or 0) + cost

    def _count_reply(self) -> None:
        if not self._reply_has_step:
            self._next_step()
        self._reply_has_step = True

    def _next_step(self) -> None:
        self.step += 1
        self.lineage.extend(self.step)


def _text(event: JsonObject) -> str:
    blocks = event.get("content") or []
    return "\n".join(block["text"] if block["type"] == "text" else f"[{block['type']}]" for block in blocks)

"""A page of steps as people read it: what was said, calls with their results, and what else happened."""

from dataclasses import dataclass, field
from typing import Literal

from corral.console.filters import until
from corral.domain.json import JsonObject

CallState = Literal["asking", "answering", "open", "ok", "failed", "denied"]

_CALL_IDS = ("tool_use_id", "mcp_tool_use_id", "custom_tool_use_id")
_INPUT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_GISTS = ("command", "file_path", "url", "query", "pattern", "question", "message", "event_id", "objective", "note")


@dataclass(slots=True)
class Call:
    event: JsonObject
    started_at: str
    confirmation: JsonObject | None = None
    result: JsonObject | None = None
    kind: str = "call"

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [self.event.get("mcp_server_name"), self.event["name"]]))

    @property
    def gist(self) -> str:
        """The input that says most about it."""
        given = self.event["input"]
        texts = (value for value in (*map(given.get, _GISTS), *given.values()) if isinstance(value, str) and value)
        return next(texts, "")[:300]

    @property
    def state(self) -> CallState:
        if self.confirmation and self.confirmation["result"] == "deny":
            return "denied"
        if self.result:
            return "failed" if self.result.get("is_error") else "ok"
        if self.event.get("evaluated_permission") == "ask" and not self.confirmation:
            return "asking"
        return "answering" if self.event["type"] == "agent.custom_tool_use" else "open"

    @property
    def seconds(self) -> float | None:
        ended_at = self.result and self.result["processed_at"]
        return until(self.started_at, ended_at) if ended_at else None


@dataclass(frozen=True, slots=True)
class Happening:
    event: JsonObject
    kind: str = "happening"


@dataclass(slots=True)
class Step:
    number: int
    undone: bool
    opener: JsonObject
    last_event_id: str
    """Of what the step itself holds. The files as of this event are those after the step."""
    items: list[Call | Happening] = field(default_factory=list)
    end: JsonObject | None = None
    """Of its model request."""

    @property
    def by_user(self) -> bool:
        return bool(self.opener["type"] == "user.message")

    @property
    def is_open(self) -> bool:
        return any(isinstance(item, Call) and not item.result for item in self.items)

    @property
    def seconds(self) -> float | None:
        return until(self.opener["processed_at"], self.end["processed_at"]) if self.end else None

    @property
    def input_tokens(self) -> int:
        return sum(self.end["model_usage"][name] for name in _INPUT_TOKENS) if self.end else 0


def tell(page: JsonObject) -> list[Step]:
    calls: dict[str, Call] = {}
    steps = []
    for found in (found for found in page["data"] if found["events"]):
        opener = found["events"][0]
        steps.append(step := Step(found["number"], found["undone"], opener, opener["id"]))
        for event in found["events"]:
            _add(step, event, calls)
    for event in (*page["answers"], *page["queued"]):  # An answer counts from the moment that it is given.
        _answers(event, calls)
    return steps


def _add(step: Step, event: JsonObject, calls: dict[str, Call]) -> None:
    kind: str = event["type"]
    if kind.endswith(("tool_use", "tool_result", "agent.message")):
        step.last_event_id = event["id"]
    if kind.endswith("tool_use"):
        calls[event["id"]] = Call(event, event["processed_at"])
        step.items.append(calls[event["id"]])
    elif kind == "span.model_request_end":
        step.end = event if event["model_request_start_id"] == step.opener["id"] else step.end
    elif not _answers(event, calls):
        step.items.append(Happening(event))


def _answers(event: JsonObject, calls: dict[str, Call]) -> bool:
    """Gives the event to its call, if it is about one of these."""
    if not (call := next((calls[event[name]] for name in _CALL_IDS if event.get(name) in calls), None)):
        return False
    if event["type"].endswith("tool_result"):
        call.result = event
        return True
    if event["type"] == "user.tool_confirmation":
        call.confirmation = event
    call.started_at = max(call.started_at, event["processed_at"] or "")  # Waiting for a person is not the call's time.
    return True

"""What a person wants to know of a log: messages, calls with their results, and totals. It does no I/O."""

from collections.abc import Iterator
from datetime import datetime

from corral.cli.reading import context_events
from corral.cli.reading.entries import Call, Entry, Exchange, Notice, Prompt, Remark
from corral.cli.reading.lineage import Lineage
from corral.domain.json import JsonObject

_TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_RESULTS = (
    *("agent.tool_result", "agent.mcp_tool_result", "corral.tool_result"),
    *("user.tool_result", "user.custom_tool_result"),
)
# What these do has an entry of its own, so their calls are shown only when they fail.
_SHOWN_OTHERWISE = ("ask_user", "create_agent", "send_to_agent", "send_to_parent", "advisor")
_UNMET = ("max_iterations_reached", "failed")
_VERDICTS = {
    "satisfied": "The grader is satisfied.",
    "needs_revision": "The grader sent the work back.",
    "max_iterations_reached": "The grader is not satisfied, and no revisions are left.",
    "failed": "The work could not be graded.",
    "interrupted": "Grading was interrupted.",
}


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
        self.children: dict[str, str] = {}
        """By thread id, what to call each child that the events have named."""
        self.children_at_work: dict[str, datetime] = {}
        self.verdict: str | None = None
        self._halted = False
        self._reply_has_step = False
        self._after_reply: list[Entry] = []

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds() if self.started_at and self.ended_at else 0

    @property
    def had_children(self) -> bool:
        """A grader is one, though the log shows only its verdict."""
        return bool(self.children or self.verdict)

    @property
    def waiting_for_a_client(self) -> str | None:
        """Says so, if it is. A built-in call that is open is with a sandbox or a worker, and needs nobody."""
        names = sorted({call.name for call in self.open_calls.values() if call.is_custom})
        return f"The agent waits for an API client to run {', '.join(names)}." if names else None

    def add(self, event: JsonObject) -> list[Entry]:
        """Returns the entries that this event completes."""
        if not event.get("processed_at"):
            return []
        self.ended_at = at = datetime.fromisoformat(event["processed_at"])
        self.started_at = self.started_at or at
        self.lineage.mark(event["id"])
        self.charge(event)
        entries, notices = list(self._entries(event, at)), [*self._team_notices(event, at), *_context_notices(event)]
        if not self.reply:
            return [*entries, *notices]
        self._after_reply += notices  # A pin that follows the answer must not turn it into a remark.
        return entries

    def release_reply(self) -> list[Entry]:
        reply, self.reply = self.reply, ""
        later = self.release_notices()
        return [Remark(self.step, reply), *later] if reply.strip() else later

    def release_notices(self) -> list[Entry]:
        """Those that came after the reply, such as a verdict on it."""
        later, self._after_reply = self._after_reply, []
        return later

    def _entries(self, event: JsonObject, at: datetime) -> Iterator[Entry]:
        match event["type"]:
            case "user.message":
                yield from self.release_reply()
                self._next_step()
                self.interrupted, self.question = False, None
                yield Prompt(self.step, text_of(event))
            case "user.define_outcome":
                yield from self.release_reply()
                self.interrupted, self.question = False, None
                yield Notice(f"Outcome: {event['description']}", routine=True)
            case "agent.thread_message_sent" | "agent.thread_message_received":
                yield from self.release_reply()
                sent = "to_session_thread_id" in event
                end = "to" if sent else "from"
                thread = _thread_label(event[f"{end}_session_thread_id"], event.get(f"{end}_agent_name"))
                yield Exchange(self.step, thread, text_of(event), sent)
            case "span.model_request_start":
                yield from self.release_reply()
                self._reply_has_step = False
            case "agent.message":
                self._count_reply()
                self.reply += text_of(event)
            case "agent.tool_use" | "agent.mcp_tool_use" | "agent.custom_tool_use" | "corral.tool_use" as kind:
                if not (child := event.get("session_thread_id")):
                    self._count_reply()
                yield from self.release_reply()
                self.calls += 1
                asks = event.get("evaluated_permission") == "ask"
                made = Call(self.step, event["id"], event["name"], event["input"], at, asks, kind)
                made.thread = child and self.children.setdefault(child, _thread_label(child, "thread"))
                self.open_calls[made.id] = made
            case "user.tool_confirmation" if call := self.open_calls.get(event["tool_use_id"]):
                call.needs_approval, call.started_at = False, at
                if call.thread:
                    del self.open_calls[call.id]
                    verb = "Allowed" if event["result"] == "allow" else "Denied"
                    yield Notice(f"{verb} {call.name} for {call.thread}.", routine=True)
            case "corral.call_bound" if (call := self.open_calls.get(event["tool_use_id"])) and not call.dispatched:
                call.dispatched, call.started_at = True, at
            case kind if kind in _RESULTS:
                call_id = event.get("tool_use_id") or event.get("mcp_tool_use_id") or event["custom_tool_use_id"]
                if call := self.open_calls.pop(call_id, None):
                    call.output, call.failed = text_of(event), bool(event.get("is_error"))
                    call.seconds = (at - call.started_at).total_seconds()
                    if call.failed or kind != "corral.tool_result" or call.name not in _SHOWN_OTHERWISE:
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
            case "user.interrupt" if (child := event.get("session_thread_id")) in self.children:
                yield Notice(f"Interrupted {self.children[child]}.")
            case "corral.order_halted":
                self._halted = True
            case "user.interrupt":
                yield from self.release_reply()
                if not self._halted:  # That one is the order's own, which has said why.
                    yield Notice("Interrupted.")
                self.interrupted, self._halted = True, False
            case "corral.rewound":
                yield from self.release_reply()
                self.question = None
                yield Notice(context_events.follow_rewind(self.lineage, event))

    def _team_notices(self, event: JsonObject, at: datetime) -> Iterator[Entry]:
        thread = event.get("session_thread_id", "")
        match event["type"]:
            case "session.thread_created":
                self.children[thread] = _thread_label(thread, event["agent_name"])
            case "agent.thread_message_sent" if name := event.get("to_agent_name"):
                self.children[event["to_session_thread_id"]] = _thread_label(event["to_session_thread_id"], name)
            case "session.thread_status_running" if thread in self.children:
                self.children_at_work.setdefault(thread, at)
            case "session.thread_status_idle" | "session.thread_status_terminated" if thread in self.children:
                self.children_at_work.pop(thread, None)
                if (event.get("stop_reason") or {}).get("type") != "requires_action":
                    calls, child = self.open_calls.values(), self.children[thread]
                    self.open_calls = {call.id: call for call in calls if call.thread != child}
            case "span.outcome_evaluation_end":
                self.verdict = verdict = event["result"]
                words = f"{_VERDICTS.get(verdict, verdict)} {event['explanation']}".strip()
                yield Notice(words, failed=verdict in _UNMET, routine=verdict == "satisfied")
            case "session.status_idle" if event["stop_reason"]["type"] == "budget_reached":
                yield Notice("The session has spent its budget, or its key's monthly cap.", failed=True)

    def charge(self, event: JsonObject) -> None:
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


def thread_handle(thread_id: str) -> str:
    """What to type to mean this thread."""
    return thread_id.partition("_")[2][:6]


def _thread_label(thread_id: str, agent_name: str | None) -> str:
    return f"{agent_name or 'primary'} {thread_handle(thread_id)}"


def _context_notices(event: JsonObject) -> Iterator[Entry]:
    if words := context_events.describe(event):
        yield Notice(words, routine=event.get("kind") != "loop_warning")
    if fault := event.get("summary_fault"):
        yield Notice(fault, failed=True)


def text_of(event: JsonObject) -> str:
    blocks = event.get("content") or []
    return "\n".join(block["text"] if block["type"] == "text" else f"[{block['type']}]" for block in blocks)

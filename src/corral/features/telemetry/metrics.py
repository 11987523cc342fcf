"""The figures at /metrics. No label holds an id, and those that users name are cut off at a few values."""

from collections import OrderedDict
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.metrics import disable_created_metrics

import corral
from corral.api.access import Answered
from corral.domain import clock, json
from corral.features.telemetry.commits import Commit
from corral.hands.berths import Berths
from corral.store.log import Entry

MOST_NAMES = 50
MOST_UNFINISHED = 10_000

_SLOW = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_QUICK = (0.005, 0.025, 0.1, 0.5, 2.5, 10)
_TOKENS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
}
_OTHERS_TOOLS = {"agent.mcp_tool_use": "mcp", "agent.custom_tool_use": "custom"}


class _Names(set[str]):
    def label(self, name: str) -> str:
        if len(self) < MOST_NAMES:
            self.add(name)
        return name if name in self else "other"


class Metrics:
    def __init__(self, berths: Berths) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        counter, gauge, histogram = (
            partial(Counter, namespace="corral", registry=registry),
            partial(Gauge, namespace="corral", registry=registry),
            partial(Histogram, namespace="corral", registry=registry),
        )
        ProcessCollector(registry=registry)
        Info("corral_build", "The server's version.", registry=registry).info({"version": corral.__version__})
        gauge("sandboxes", "Sandboxes that are up or starting.").set_function(lambda: berths.taken)
        gauge("sandboxes_waiting", "Sandboxes that wait for room.").set_function(lambda: berths.waiting)
        gauge("sandboxes_limit", "The setting max_sandboxes.").set(berths.size)
        self.sessions = gauge("sessions", "Sessions at work, on all nodes.", ["status"])
        self.jobs_due = gauge("jobs_due", "Jobs that are running or wait to, on all nodes.")
        self.database_up = gauge("database_up", "Whether the database answered for this scrape.")
        self._requests = counter("http_requests", "Requests answered.", ["method", "route", "status"])
        self._request_time = histogram("http_request_seconds", "Until the answer began.", ["route"], buckets=_QUICK)
        self._asked = counter("model_requests", "Requests for a step.", ["model", "outcome"])
        self._asking_time = histogram("model_request_seconds", "Until the reply ended.", ["model"], buckets=_SLOW)
        self._tokens = counter("tokens", "Tokens, in steps, summaries and judgements.", ["model", "kind"])
        self._cost = counter("cost_usd", "What those tokens cost at list price.", ["model"])
        self._calls = counter("tool_calls", "Tool calls that have ended.", ["tool", "outcome"])
        self._call_time = histogram("tool_call_seconds", "From the call to its result.", ["tool"], buckets=_SLOW)
        self._stops = counter("turns", "Times that a session went idle.", ["stop_reason"])
        self._errors = counter("session_errors", "Errors logged in sessions.", ["type"])
        self._models, self._tools = _Names(), _Names()
        self._unfinished: OrderedDict[str, tuple[int, str]] = OrderedDict()
        """When each request and call began, and its tool. One that began in another process is counted untimed."""

    def count_request(self, request: Answered) -> None:
        self._requests.labels(request.method, request.route, request.status).inc()
        self._request_time.labels(request.route).observe(request.seconds)

    def count_commit(self, commit: Commit) -> None:
        for entry in commit.entries:
            if entry.type == "span.model_request_start":
                self._begin(entry, "")
            elif entry.type.endswith("tool_use"):
                self._begin(entry, _OTHERS_TOOLS.get(entry.type) or self._tool_of(entry))
            elif entry.type.endswith("tool_result"):
                self._count_result(entry)
            elif entry.type == "session.status_idle":
                self._stops.labels(json.loads(entry.body)["stop_reason"]["type"]).inc()
            elif entry.type == "session.error":
                self._errors.labels(json.loads(entry.body)["error"]["type"]).inc()
            elif entry.private and '"cost_usd"' in entry.private:
                self._count_spending(entry)

    def _begin(self, entry: Entry, tool: str) -> None:
        self._unfinished[entry.id] = entry.at or 0, tool
        if len(self._unfinished) > MOST_UNFINISHED:
            self._unfinished.popitem(last=False)

    def _tool_of(self, entry: Entry) -> str:
        """A call that is denied may be to any name that a model has made up."""
        call = json.loads(entry.body)
        return "denied" if call["evaluated_permission"] == "deny" else self._tools.label(call["name"])

    def _count_result(self, entry: Entry) -> None:
        result = json.loads(entry.body)
        call_id = next((value for name, value in result.items() if name.endswith("tool_use_id")), "")
        began, tool = self._unfinished.pop(call_id, (None, "other"))
        self._calls.labels(tool, "error" if result.get("is_error") else "ok").inc()
        if began and entry.at:
            self._call_time.labels(tool).observe((entry.at - began) / clock.SECOND)

    def _count_spending(self, entry: Entry) -> None:
        event, receipt = json.loads(entry.body), json.loads(entry.private or "{}").get("notes", {})
        if "model_usage" not in event:
            return
        model = self._models.label(receipt.get("model") or "other")
        self._cost.labels(model).inc(receipt.get("cost_usd") or 0)
        for field, kind in _TOKENS.items():
            if tokens := event["model_usage"][field]:
                self._tokens.labels(model, kind).inc(tokens)
        if start_id := event.get("model_request_start_id"):
            self._asked.labels(model, "error" if event["is_error"] else "ok").inc()
            if (began := self._unfinished.pop(start_id, None)) and entry.at:
                self._asking_time.labels(model).observe((entry.at - began[0]) / clock.SECOND)

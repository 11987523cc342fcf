"""Spans by OpenTelemetry's GenAI conventions, read out of a session's log.

A span is made when the event that ends it has been committed, and its ids are hashes of places in the log. So
nothing is remembered in between, and a turn makes one trace however many processes work on it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import func, select

from corral.domain.events.calls import CustomToolUse, McpToolUse, Result, Use
from corral.domain.events.model import RequestEnd, Spending
from corral.domain.events.session import SessionIdle
from corral.features.telemetry import content
from corral.store import Tx, log, sessions, threads
from corral.store.log import Entry
from corral.store.tables import events
from corral.store.tx import owned

_IDLE, _RUNNING = "session.status_idle", "session.status_running"
_FAILED_STOPS = ("retries_exhausted", "refusal")


@dataclass(frozen=True, slots=True)
class Span:
    """`trace`, `key` and `parent` are the names from which ids are hashed."""

    name: str
    trace: str
    key: str
    parent: str | None
    start: int
    end: int
    attributes: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


def may_end_a_span(entry: Entry) -> bool:
    return entry.type == _IDLE or entry.type.endswith("tool_result") or '"cost_usd"' in (entry.private or "")


class Spans:
    """Of one session, as one snapshot has it."""

    def __init__(self, tx: Tx, session_id: str, provider_of: Callable[[str], str], *, with_content: bool) -> None:
        self._tx, self._provider_of, self._with_content = tx, provider_of, with_content
        self._session = session = sessions.get(tx, session_id)
        self._common = {
            "gen_ai.conversation.id": session.id,
            "corral.workspace.id": tx.workspace_id,
            "corral.key.id": session.started_by,
        }

    def ended_by(self, entry: Entry) -> Iterator[Span]:
        match event := entry.event():
            case Spending() if event.private.notes.model or isinstance(event, RequestEnd):
                yield self._request(entry, event)
            case Result() if (call := self._find(event.refers_to)) and isinstance(use := call.event(), Use):
                yield self._call(call, use, entry, event)
            case SessionIdle() if turn := self._turn_of(entry.seq):
                yield from self._agents(turn, entry, event)

    def _request(self, end: Entry, event: Spending) -> Span:
        """The log has no start for a summary or a judgement, so those take no time."""
        step = event if isinstance(event, RequestEnd) else None
        start = (step and self._find(step.model_request_start_id)) or end
        used, model = event.model_usage, event.private.notes.model or self._session.setup.agent.model.id
        cached, caching = used.cache_read_input_tokens, used.cache_creation_input_tokens
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": self._provider_of(model),
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": used.input_tokens + cached + caching,
            "gen_ai.usage.output_tokens": used.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": cached,
            "gen_ai.usage.cache_creation.input_tokens": caching,
            "corral.cost_usd": event.private.notes.cost_usd,
            "corral.purpose": "step" if step else event.type.removeprefix("corral."),
        }
        if step and self._with_content:
            attributes |= content.of_reply(self._among(range(start.seq, end.seq), content.REPLY, end.thread_id))
        error = None
        if step and step.is_error:
            error = step.private.failure.type if step.private.failure else "interrupted"
        return self._within_turn(f"chat {model}", start, end, attributes, error)

    def _call(self, start: Entry, use: Use, end: Entry, result: Result) -> Span:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": use.name,
            "gen_ai.tool.call.id": use.id,
            "gen_ai.tool.type": "function" if isinstance(use, CustomToolUse) else "extension",
            "corral.mcp_server": use.mcp_server_name if isinstance(use, McpToolUse) else None,
            "corral.permission": use.evaluated_permission,
        }
        if self._with_content:
            attributes |= content.of_call(use, result)
        error = "tool_error" if result.is_error else None
        return self._within_turn(f"execute_tool {use.name}", start, end, attributes, error)

    def _agents(self, start: Entry, end: Entry, idle: SessionIdle) -> Iterator[Span]:
        """The turn's own span, and one for each child that worked in it."""
        session, trace, stop = self._session, self._trace(start.seq), idle.stop_reason.type
        agent, primary, seqs = session.setup.agent, session.primary_thread_id, range(start.seq, end.seq)
        attributes = self._agent(agent, primary, seqs) | {"corral.stop_reason": stop, "corral.event.id": end.id}
        error = stop if stop in _FAILED_STOPS else None
        yield Span(f"invoke_agent {agent.name}", trace, primary, None, start.at or 0, end.at or 0, attributes, error)
        if not session.standing.has_children:
            return
        times = select(events.c.thread_id, func.min(events.c.at).label("first"), func.max(events.c.at).label("last"))
        times = times.where(owned(events, "session_id"), events.c.seq.between(start.seq, end.seq))
        times = times.where(events.c.thread_id != primary).group_by(events.c.thread_id)
        for row in self._tx.run(times, the_session_id=session.id).all():
            if assignment := threads.get(self._tx, session.id, row.thread_id).assignment:
                attributes = self._agent(assignment.agent, row.thread_id, seqs) | {"corral.role": assignment.role}
                name = f"invoke_agent {assignment.agent.name}"
                yield Span(name, trace, row.thread_id, primary, row.first, row.last, attributes)

    def _agent(self, agent: Any, thread_id: str, seqs: range) -> dict[str, Any]:
        version = getattr(agent, "version", None)
        attributes = self._common | {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": self._provider_of(agent.model.id),
            "gen_ai.request.model": agent.model.id,
            "gen_ai.agent.name": agent.name,
            "gen_ai.agent.id": getattr(agent, "id", None),
            "gen_ai.agent.version": version and str(version),
            "corral.thread.id": thread_id,
        }
        if not self._with_content:
            return attributes
        asked, said = self._among(seqs, content.INPUT, thread_id), self._among(seqs, ["agent.message"], thread_id)
        return attributes | content.of_input(agent.system, asked) | content.of_reply(said[-1:])

    def _within_turn(self, name: str, start: Entry, end: Entry, attributes: dict[str, Any], error: str | None) -> Span:
        """Work between turns, such as a compaction that was asked for, is a trace of its own."""
        turn, thread_id = self._turn_of(start.seq), start.thread_id or self._session.primary_thread_id
        trace, parent = (self._trace(turn.seq), thread_id) if turn else (self._trace(start.seq), None)
        attributes |= self._common | {"corral.thread.id": thread_id, "corral.event.id": start.id}
        return Span(name, trace, start.id, parent, start.at or 0, end.at or 0, attributes, error)

    def _turn_of(self, seq: int) -> Entry | None:
        """The event with which the session last left idle, if it has not gone idle again before `seq`."""
        tx, session = self._tx, self._session
        if not (latest := session.standing.turn_start):
            return None
        if latest[0] <= seq and session.standing.status != "idle":
            return log.first_from(tx, session.id, latest[0], _RUNNING)
        idle = log.nearest(tx, session.id, range(seq), [_IDLE], last=True)
        return log.nearest(tx, session.id, range(idle.seq if idle else 0, seq + 1), [_RUNNING])

    def _trace(self, seq: int) -> str:
        return f"{self._session.id}/{seq}"

    def _find(self, event_id: str | None) -> Entry | None:
        return log.find(self._tx, self._session.id, event_id or "")

    def _among(self, seqs: range, types: list[str], thread_id: str | None) -> list[Entry]:
        return log.among(self._tx, self._session.id, seqs, types, content.MOST_EVENTS, last=True, thread_id=thread_id)

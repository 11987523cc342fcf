"""The events that endpoints can ask for, and which of a transaction's signals cause them."""

import difflib
import re
from collections.abc import Iterator, Sequence

from corral.domain import json
from corral.domain.events import Event
from corral.domain.events.base import EXTENSION_PREFIX
from corral.store import log, records
from corral.store.notices import Notice
from corral.store.tx import Signal

_OF_LOG = {
    "session.status_running": "session.status_run_started",
    "session.status_idle": "session.status_idled",
    "session.status_rescheduled": "session.status_rescheduled",
    "session.status_terminated": "session.status_terminated",
    "session.updated": "session.updated",
    "session.deleted": "session.deleted",
    "session.thread_created": "session.thread_created",
    "session.thread_status_idle": "session.thread_idled",
    "session.thread_status_terminated": "session.thread_terminated",
    "span.outcome_evaluation_end": "session.outcome_evaluation_ended",
}
_OF_STOP_REASON = {"requires_action": "session.requires_action", "budget_reached": "session.budget_reached"}
_OF_RESOURCES = {
    "agent": "created updated archived",
    "environment": "created updated archived deleted",
    "vault": "created archived deleted",
    "vault_credential": "created archived deleted refresh_failed",
    "memory_store": "created archived deleted",
    "deployment": "created updated paused unpaused archived",
    "deployment_run": "started succeeded failed",
}
STANDARD = frozenset(
    [*_OF_LOG.values(), *_OF_STOP_REASON.values()]
    + [f"{kind}.{verb}" for kind, verbs in _OF_RESOURCES.items() for verb in verbs.split()]
)

_FAMILIES = {"*", *(f"{name.partition('.')[0]}.*" for name in STANDARD)}
_OWN = re.compile(rf"{re.escape(EXTENSION_PREFIX)}(\*|[a-z_.]+)")
_LOG = log.topic("")


def check(pattern: str) -> str:
    if pattern in STANDARD or pattern in _FAMILIES or _OWN.fullmatch(pattern):
        return pattern
    close = difflib.get_close_matches(pattern, sorted(STANDARD), n=3)
    hint = f"The nearest are {', '.join(close)}." if close else "Use * for all."
    raise ValueError(f"Corral never sends {pattern!r}. {hint}")


def matches(pattern: str, name: str) -> bool:
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def notices_in(signals: Sequence[Signal]) -> Iterator[Notice]:
    """Runs for every write, so it asks the database nothing."""
    for topic, message in signals:
        match message:
            case Notice():
                yield message
            case records.Change(verb, record) if (name := f"{record.kind}.{verb}") in STANDARD:
                parent = {"vault_id": record.parent_id} if record.kind == "vault_credential" else {}
                yield Notice(name, record.id, {f"{record.kind}_id": record.id, **parent})
            case Event(type=kind) if topic.startswith(_LOG) and kind in _OF_LOG:
                yield from _of_session(topic.removeprefix(_LOG), kind, message.model_dump_json())
    for session_id, entry in logged(signals):
        if entry.type in _OF_LOG and entry.in_primary_log:  # Clients know nothing of a grader's thread.
            yield from _of_session(session_id, entry.type, entry.body)


def logged(signals: Sequence[Signal]) -> Iterator[tuple[str, log.Entry]]:
    """With the id of each entry's session."""
    for topic, message in signals:
        if topic.startswith(_LOG) and isinstance(message, list):
            yield from ((topic.removeprefix(_LOG), entry) for entry in message)


def _of_session(session_id: str, kind: str, body: str) -> Iterator[Notice]:
    event, ids = json.loads(body), {"session_id": session_id}
    if kind.startswith("session.thread_"):
        ids["session_thread_id"] = event["session_thread_id"]
    yield Notice(_OF_LOG[kind], session_id, ids)
    if kind == "session.status_idle" and (name := _OF_STOP_REASON.get(event["stop_reason"]["type"])):
        yield Notice(name, session_id, ids)

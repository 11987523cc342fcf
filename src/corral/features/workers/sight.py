"""What a worker is shown of a session: the calls meant for it, and no others."""

from collections.abc import Sequence

from corral.domain import json
from corral.domain.resources.sessions import Session
from corral.features.workers import calls
from corral.features.workers.models import Work
from corral.store import Tx, log, sessions
from corral.store.log import Entry

_STATUSES = ("session.status_", "session.thread_status_")


def session(shown: Session, environment_id: str) -> Session:
    """Memory, skills and the task belong to the session's own environment, and a further hand gets none of them."""
    if shown.environment_id == environment_id:
        return shown
    agent = shown.agent.model_copy(update={"system": None, "skills": [], "mcp_servers": [], "multiagent": None})
    hidden: dict[str, object] = {"title": None, "resources": [], "vault_ids": [], "outcome_evaluations": []}
    hands = {name: each for name, each in shown.hands.items() if each == environment_id}
    return shown.model_copy(update=hidden | {"agent": agent, "hands": hands})


def events(tx: Tx, work: Work, entries: Sequence[Entry]) -> list[Entry]:
    is_own = sessions.get(tx, work.id).setup.environment_id == work.environment_id
    workers = {entry.id: calls.worker_of(entry) for entry in entries if entry.type.endswith("tool_use")}

    def is_ours(call_id: str) -> bool:
        if call_id not in workers:
            workers[call_id] = calls.worker_of(call) if (call := log.find(tx, work.id, call_id)) else None
        return workers[call_id] == work.environment_id

    def shows(entry: Entry) -> bool:
        if entry.type.endswith("tool_use"):
            return is_ours(entry.id) and entry.id not in work.withheld
        if entry.type == calls.CONFIRMATION and entry.at is None:
            return False  # Until it is logged it has no number, by which to tell whether it was shown.
        if entry.type in (*calls.RESULTS, calls.CONFIRMATION):
            return is_ours(entry.event().refers_to or "")
        return entry.type.startswith(_STATUSES) or (is_own and not entry.type.endswith("tool_result"))

    return [_without_hand(entry) for entry in entries if shows(entry)]


def go_ahead(entries: Sequence[Entry]) -> int:
    """The number of the last of these events on which a worker could start a call."""
    return max((entry.seq for entry in entries if entry.type in (*calls.CALLS, calls.CONFIRMATION)), default=0)


def _without_hand(entry: Entry) -> Entry:
    """A worker's tools know no such field."""
    if entry.type not in calls.CALLS or "hand" not in json.loads(entry.private or "{}"):
        return entry
    body = json.loads(entry.body)
    body["input"].pop("hand", None)
    return entry._replace(body=json.text(body))

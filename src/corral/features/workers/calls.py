"""The calls that wait for a worker, and what becomes of them when it is gone."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from corral.domain import json
from corral.domain.blocks import TextBlock
from corral.domain.events.calls import Result, Use
from corral.features.workers.models import Work
from corral.store import Tx, inbox, log, sessions, threads
from corral.store.log import Entry
from corral.store.tables import events
from corral.store.tx import owned

CALLS = ("agent.tool_use", "agent.custom_tool_use")
RESULTS = ("user.tool_result", "user.custom_tool_result")
CONFIRMATION = "user.tool_confirmation"

_SINCE = owned(events, "session_id"), events.c.seq > bindparam("after")
_ANSWERED = select(events.c.refers_to).where(*_SINCE, events.c.type.in_((*RESULTS, "agent.tool_result")))
_UNANSWERED = (
    select(*(events.c[name] for name in Entry._fields))
    .where(*_SINCE, events.c.type.in_(CALLS), events.c.id.not_in(_ANSWERED.correlate(None)))
    .order_by(events.c.seq)
)


@dataclass(frozen=True, slots=True)
class OpenCall:
    entry: Entry
    is_answered: bool
    """Its result waits in an inbox."""

    @property
    def is_custom(self) -> bool:
        return self.entry.type == "agent.custom_tool_use"


def worker_of(entry: Entry) -> str | None:
    """The environment whose worker is to be shown this event, if it is a call."""
    if entry.type not in CALLS or not entry.private or '"worker"' not in entry.private:
        return None
    worker: str | None = json.loads(entry.private)["conduct"].get("worker")
    return worker


def open_calls(tx: Tx, work: Work) -> list[OpenCall]:
    entries = map(Entry._make, tx.run(_UNANSWERED, the_session_id=work.id, after=work.answered_seq))
    if not (ours := [entry for entry in entries if worker_of(entry) == work.environment_id]):
        return []
    living = {thread.id for thread in threads.living(tx, work.id)}
    answered = {event.refers_to for event in inbox.pending(tx, work.id) if isinstance(event, Result)}
    return [OpenCall(entry, entry.id in answered) for entry in ours if entry.thread_id in living]


def may_have_started(tx: Tx, work: Work, call: OpenCall) -> bool:
    if json.loads(call.entry.body)["evaluated_permission"] == "allow":
        return call.entry.seq <= work.shown_seq
    confirmations = log.of_types(tx, work.id, [CONFIRMATION], after=call.entry.seq)
    return any(each.seq <= work.shown_seq and each.event().refers_to == call.entry.id for each in confirmations)


def close(tx: Tx, session_id: str, call: OpenCall, reason: str) -> None:
    use = call.entry.event()
    assert isinstance(use, Use)
    assert call.entry.thread_id
    inbox.post(tx, session_id, call.entry.thread_id, [use.result(content=[TextBlock(text=reason)], is_error=True)])
    if sessions.get(tx, session_id).status == "idle":
        sessions.change(tx, session_id, status="running")

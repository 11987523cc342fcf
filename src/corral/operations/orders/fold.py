"""Reading from a session's log how far its work order has got."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from corral.domain import clock, json
from corral.domain.resources.orders import Checked, Ended, Ending, Halted, Prepared, Status, StoredOrder
from corral.store import Tx, lineage, log, sessions, threads
from corral.store.log import Entry
from corral.store.sessions import SessionRow

_TYPES = (
    *("corral.order_prepared", "corral.order_checked", "corral.order_halted", "corral.order_ended"),
    *("session.status_running", "session.status_idle", "user.message"),
)
STOPS = {
    "budget_reached": Ending(status="failed", reason="budget", message="The budget is spent."),
    "retries_exhausted": Ending(status="failed", reason="error", message="The session stopped with an error."),
    "refusal": Ending(status="failed", reason="error", message="The model refused."),
}


@dataclass(slots=True)
class Progress:
    """A fold of the log. A failed order starts a new round, with fresh attempts and time, when its session goes on."""

    stored: StoredOrder
    session: SessionRow
    prepared: Prepared | None = None
    attempts: list[Checked] = field(default_factory=list)
    earlier_attempts: int = 0
    """Those of earlier rounds."""
    halted: Halted | None = None
    ended: Ended | None = None
    ending: Ending | None = None
    """Set only once the session has gone idle, since another gate may yet send it back to work."""
    ended_at: int = 0
    round: int = 0
    _worked: int = 0
    _worked_in_earlier_rounds: int = 0
    _running_since: int | None = None

    @property
    def is_closed(self) -> bool:
        """The session is an ordinary one again."""
        return self.stored.last_seq is not None or bool(self.ending and self.ending.status != "failed")

    @property
    def status(self) -> Status:
        if self.session.status in ("running", "rescheduling") and not self.is_closed:
            return "running"
        return self.ending.status if self.ending else "needs_input"

    @property
    def seconds(self) -> float:
        running = max(0, clock.now() - self._running_since) if self._running_since else 0
        return (self._worked + running) / clock.SECOND

    @property
    def seconds_left(self) -> float:
        used = self.seconds - self._worked_in_earlier_rounds / clock.SECOND
        return (self.stored.order.limits.time or math.inf) - used

    def feed(self, entry: Entry) -> None:
        at = entry.at or 0
        match entry.type:
            case "corral.order_prepared":
                self.prepared = Prepared.model_validate_json(entry.body)
            case "corral.order_checked":
                self.attempts.append(Checked.model_validate_json(entry.body))
            case "corral.order_halted":
                self.halted = Halted.model_validate_json(entry.body)
            case "corral.order_ended":
                self.ended = Ended.model_validate_json(entry.body)
            case "user.message":  # It may have come between the checks and the idle, and kept the turn going.
                self.ended = None
            case "session.status_running":
                self._running_since = self._running_since or at
                if self.ending:
                    self.ending, self.ended, self.halted, self.round = None, None, None, entry.seq
                    self.earlier_attempts, self._worked_in_earlier_rounds = len(self.attempts), self._worked
            case "session.status_idle":
                self._worked += at - (self._running_since or at)
                self._running_since, self.ended_at = None, at
                self.ending = self.ended or STOPS.get(json.loads(entry.body)["stop_reason"]["type"])


def progress(tx: Tx, stored: StoredOrder) -> Progress:
    session = sessions.get(tx, stored.session_id)
    folded = Progress(stored, session)
    for entry in in_effect(tx, session, _TYPES, stored.first_seq, stored.last_seq or session.last_seq):
        folded.feed(entry)
        if folded.ending and folded.ending.status != "failed":
            break
    if not folded.ending and (stored.last_seq is not None or session.archived_at):
        message = "Its session was archived." if stored.last_seq is None else "Another order took over its session."
        folded.ending = Ending(status="failed", reason="interrupted", message=message)
    return folded


def in_effect(tx: Tx, session: SessionRow, types: Sequence[str], first: int, last: int) -> list[Entry]:
    """What a rewind has undone does not count."""
    stretches = lineage.stretches(threads.get(tx, session.id, session.primary_thread_id).rewinds, last)
    entries = log.of_types(tx, session.id, types, after=first - 1)
    return [entry for entry in entries if any(entry.seq in stretch for stretch in stretches)]

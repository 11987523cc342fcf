"""Appending to a session's log, which also keeps the status and spend of the session and of its threads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic_core import to_json
from sqlalchemy import select

from corral.domain import clock
from corral.domain.events import Event
from corral.domain.events.calls import Result
from corral.domain.events.model import RequestEnd
from corral.domain.events.outcomes import Evaluation, OutcomeDefined
from corral.domain.events.session import (
    SessionIdle,
    SessionRescheduled,
    SessionRunning,
    SessionUsage,
    ThreadIdle,
    ThreadRescheduled,
    ThreadRunning,
    ThreadTerminated,
)
from corral.domain.events.threads import ThreadCreated
from corral.domain.media import digests_in
from corral.domain.resources.sessions import Budget, Money, Refusal, Status, StopReason
from corral.domain.standing import Standing, joint_stop
from corral.store import inbox, log, outcomes, references, sessions, spending, tables, threads
from corral.store.family import Family
from corral.store.log import Entry
from corral.store.prepared import Prepared
from corral.store.tx import Tx, owned

FORMAT = 1

_CAP = select(tables.api_keys.c.monthly_cap_usd).where(
    owned(tables.api_keys), tables.api_keys.c.id == tables.sessions.c.started_by
)
_HEAD = Prepared(
    select(*tables.sessions.c["last_seq", "updated_at", "status", "standing", "budget_cents", "started_by", "tab"])
    .add_columns(_CAP.scalar_subquery().label("cap"))
    .where(owned(tables.sessions, "id"))
    .with_for_update()
)


class Fenced(Exception):
    """Another brain has taken the thread."""


class Behind(Fenced):
    """The thread is still this brain's, but has more history than it knows: a commit went through unacknowledged."""


@dataclass(frozen=True, slots=True)
class Hold:
    """A brain's right to extend a thread's history from one point."""

    session_id: str
    thread_id: str
    epoch: int
    last_seq: int


class SessionLog:
    """Holds the session's lock, and numbers and stamps what is added."""

    def __init__(self, tx: Tx, session_id: str) -> None:
        head = sessions.found(tx.first(_HEAD, the_id=session_id), session_id)
        self.tx, self.session_id = tx, session_id
        self.seq: int = head.last_seq
        self.at: int = head.updated_at
        self.standing = Standing.model_validate_json(head.standing)
        self._budget_cents: int | None = head.budget_cents
        self._key_id: str = head.started_by
        self._cap: float | None = head.cap
        self._tab = spending.Tab(tx, session_id, head.tab)
        self._moved = False
        self._shown_status: Status = head.status
        self._added: list[tuple[Event, Entry]] = []

    @property
    def out_of_money(self) -> bool:
        if self.standing.has_spent(self._budget_cents):
            return True
        return self._cap is not None and (
            self.standing.unpriced is not None or spending.this_month(self.tx, self._key_id) >= self._cap
        )

    def add(self, event: Event, thread_id: str | None = None, in_primary_log: bool = True) -> Event:
        self.seq += 1
        self.at = max(clock.now(), self.at + 1)  # Stamps rise even when the clock steps back.
        event = event.model_copy(update={"processed_at": clock.to_datetime(self.at)})
        private = getattr(event, "private", None)
        kept = to_json(private).decode() if private else None
        entry = Entry(self.seq, event.id, event.type, thread_id, in_primary_log, self.at, event.model_dump_json(), kept)
        self._added.append((event, entry))
        self.standing = self.standing.charged(event)
        self._tab.charge(event, self.at)
        if self._cap is not None:
            self._tab.book()
        return event

    def run(self) -> None:
        if self.standing.status != "running":
            self.add(SessionRunning())
            if self.standing.status == "idle":
                self.standing = self.standing.model_copy(update={"turn_start": (self.seq, self.at)})
            self._move(self.standing.moved("running", self.at))

    def reschedule(self) -> None:
        self.add(SessionRescheduled())
        self._move(self.standing.moved("rescheduling", self.at))

    def rest(self, reason: StopReason, details: Refusal | None) -> None:
        self._move(self.standing.moved("idle", self.at, reason, details))
        cents = self._budget_cents
        budget = None if cents is None else Budget(type="limit", max_list_cost=Money(amount=str(cents)))
        self.add(SessionUsage(usage=self.standing.usage(self.at), budget=budget))
        self.add(SessionIdle(stop_reason=reason, stop_details=details))

    @property
    def looks_idle(self) -> bool:
        """Input makes a session look busy before any thread has taken it."""
        return (self.standing.status if self._moved else self._shown_status) == "idle"

    def save(self) -> None:
        if not self._added:
            return
        common = {"session_id": self.session_id, "format": FORMAT}
        rows = [entry._asdict() | common | {"refers_to": event.refers_to} for event, entry in self._added]
        self.tx.insert(tables.events, rows)
        references.add(self.tx, self.session_id, digests_in(event for event, _ in self._added))
        if self.standing.status != "running":
            self._tab.book()
        standing = self.standing.model_dump_json()
        head = {"last_seq": self.seq, "updated_at": self.at, "standing": standing, "tab": self._tab.stored}
        sessions.change(self.tx, self.session_id, **head, **({"status": self.standing.status} if self._moved else {}))
        self.tx.signal(log.topic(self.session_id), [entry for _, entry in self._added])

    def _move(self, standing: Standing) -> None:
        self.standing, self._moved = standing, True


class ThreadLog:
    """One thread's part of the log. The session's status events follow from those of its threads.

    Any thread can set the session running. Only the primary lets it go idle, so a child that stops wakes its parent.
    """

    def __init__(self, session: SessionLog, hold: Hold) -> None:
        thread = threads.get(session.tx, hold.session_id, hold.thread_id)
        if thread.epoch != hold.epoch:
            raise Fenced(hold.thread_id)
        if thread.last_seq != hold.last_seq:
            raise Behind(hold.thread_id)
        self.session, self._thread, self._standing, self._busy = session, thread, thread.standing, thread.busy
        self.family = Family(session.tx, hold.session_id, thread, has_children=session.standing.has_children)
        self.last_seq, self.fruitless_wakes = thread.last_seq, thread.fruitless_wakes

    def add(self, event: Event) -> Event:
        session = self.session
        if isinstance(event, ThreadRunning):
            session.run()
        event, in_primary_log = self.family.publish(event)
        event = session.add(event, self._thread.id, in_primary_log)
        self.last_seq, self._standing = session.seq, self._standing.charged(event)
        self.family.carry_out(event)
        match event:
            case ThreadRunning():
                self._standing = self._standing.moved("running", session.at)
            case ThreadRescheduled():
                self._standing = self._standing.moved("rescheduling", session.at)
                if not self._others_work():
                    session.reschedule()
            case ThreadIdle():
                self._standing = self._standing.moved("idle", session.at, event.stop_reason, event.stop_details)
                self.fruitless_wakes = 0
                self._settle(anew=True)
            case ThreadTerminated():
                self._standing, self._busy = self._standing.moved("terminated", session.at), False
                inbox.empty(session.tx, session.session_id, self._thread.id)
                threads.change(session.tx, session.session_id, self._thread.id, archived_at=session.at)
            case ThreadCreated():
                session.standing = session.standing.model_copy(update={"has_children": True})
            case OutcomeDefined() | Evaluation():
                outcomes.follow(session.tx, session.session_id, event)
            case Result() | RequestEnd(is_error=False):
                self.fruitless_wakes = 0
        return event

    def rest(self) -> None:
        """Says that the brain has nothing more to do."""
        if self._thread.busy and self.family.has_children:
            self._settle(anew=False)
        self._busy, self.fruitless_wakes = False, 0

    def save(self) -> None:
        thread, session = self._thread, self.session
        wakes = 0 if self._standing.status == "idle" else self.fruitless_wakes
        if (self.last_seq, wakes, self._busy) != (thread.last_seq, thread.fruitless_wakes, thread.busy):
            progress = {"last_seq": self.last_seq, "fruitless_wakes": wakes, "busy": self._busy}
            standing = self._standing.model_dump_json()
            threads.change(
                session.tx, session.session_id, thread.id, standing=standing, updated_at=session.at, **progress
            )

    def _others_work(self) -> bool:
        return any(thread.status in ("running", "rescheduling") for thread in self.family.others)

    def _settle(self, *, anew: bool) -> None:
        if self._thread.parent_id:
            self.family.tell_parent()
            return
        if self._standing.status != "idle" or self._others_work():
            return
        reason = joint_stop(self._standing, [child.standing for child in self.family.others])
        if anew or not self.session.looks_idle or reason != (self.session.standing.stop_reason or reason):
            self.session.rest(reason, self._standing.stop_details if reason.type == "refusal" else None)


@contextmanager
def extending(tx: Tx, hold: Hold) -> Iterator[ThreadLog]:
    session = SessionLog(tx, hold.session_id)
    thread = ThreadLog(session, hold)
    yield thread
    thread.save()
    session.save()


def announce(tx: Tx, session_id: str, events: Sequence[Event]) -> None:
    """Logs events that belong to the session and to no thread's history, so no brain is needed."""
    session = SessionLog(tx, session_id)
    for event in events:
        session.add(event)
    session.save()

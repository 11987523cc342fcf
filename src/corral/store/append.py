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
from corral.domain.events.session import (
    SessionIdle,
    SessionRescheduled,
    SessionRunning,
    SessionUsage,
    ThreadIdle,
    ThreadRescheduled,
    ThreadRunning,
)
from corral.domain.media import digests_in
from corral.domain.standing import Standing
from corral.store import log, references, sessions, tables, threads
from corral.store.log import Entry
from corral.store.tx import Tx, owned

FORMAT = 1

_HEAD = (
    select(tables.sessions.c.last_seq, tables.sessions.c.updated_at, tables.sessions.c.standing)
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
        head = sessions.found(tx.run(_HEAD, the_id=session_id).first(), session_id)
        self.tx, self.session_id = tx, session_id
        self.seq: int = head.last_seq
        self.at: int = head.updated_at
        self.standing = Standing.model_validate_json(head.standing)
        self._moved = False
        self._added: list[tuple[Event, Entry]] = []

    def add(self, event: Event, thread_id: str | None = None) -> Event:
        self.seq += 1
        self.at = max(clock.now(), self.at + 1)  # Stamps rise even when the clock steps back.
        event = event.model_copy(update={"processed_at": clock.to_datetime(self.at)})
        private = getattr(event, "private", None)
        kept = to_json(private).decode() if private else None
        entry = Entry(self.seq, event.id, event.type, thread_id, True, self.at, event.model_dump_json(), kept)
        self._added.append((event, entry))
        self.standing = self.standing.charged(event)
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

    def rest(self, idle: ThreadIdle) -> None:
        self._move(self.standing.moved("idle", self.at, idle.stop_reason))
        self.add(SessionUsage(usage=self.standing.usage(self.at)))
        self.add(SessionIdle(stop_reason=idle.stop_reason, stop_details=idle.stop_details))

    def save(self) -> None:
        if not self._added:
            return
        common = {"session_id": self.session_id, "format": FORMAT}
        rows = [entry._asdict() | common | {"refers_to": event.refers_to} for event, entry in self._added]
        self.tx.insert(tables.events, rows)
        references.add(self.tx, self.session_id, digests_in(event for event, _ in self._added))
        head = {"last_seq": self.seq, "updated_at": self.at, "standing": self.standing.model_dump_json()}
        sessions.change(self.tx, self.session_id, **head, **({"status": self.standing.status} if self._moved else {}))
        self.tx.signal(log.topic(self.session_id), [entry for _, entry in self._added])

    def _move(self, standing: Standing) -> None:
        self.standing, self._moved = standing, True


class ThreadLog:
    """One thread's part of the log. The session's status events follow from the thread's."""

    def __init__(self, session: SessionLog, hold: Hold) -> None:
        thread = threads.get(session.tx, hold.session_id, hold.thread_id)
        if thread.epoch != hold.epoch:
            raise Fenced(hold.thread_id)
        if thread.last_seq != hold.last_seq:
            raise Behind(hold.thread_id)
        self._session, self._thread, self._standing = session, thread, thread.standing
        self.last_seq, self.fruitless_wakes = thread.last_seq, thread.fruitless_wakes

    def add(self, event: Event) -> Event:
        session = self._session
        if isinstance(event, ThreadRunning):
            session.run()
        event = session.add(event, self._thread.id)
        self.last_seq, self._standing = session.seq, self._standing.charged(event)
        match event:
            case ThreadRunning():
                self._standing = self._standing.moved("running", session.at)
            case ThreadRescheduled():
                self._standing = self._standing.moved("rescheduling", session.at)
                session.reschedule()
            case ThreadIdle():
                self._standing = self._standing.moved("idle", session.at, event.stop_reason)
                self.fruitless_wakes = 0
                session.rest(event)
            case Result() | RequestEnd(is_error=False):
                self.fruitless_wakes = 0
        return event

    def save(self) -> None:
        wakes = 0 if self._standing.status == "idle" else self.fruitless_wakes
        if (self.last_seq, wakes) != (self._thread.last_seq, self._thread.fruitless_wakes):
            session = self._session
            progress = {"last_seq": self.last_seq, "fruitless_wakes": wakes, "updated_at": session.at}
            standing = self._standing.model_dump_json()
            threads.change(session.tx, session.session_id, self._thread.id, standing=standing, **progress)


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

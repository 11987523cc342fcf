"""Reading a session's log."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, bindparam, func, literal, null, or_, select, true

from corral.domain import events as kinds
from corral.domain import json
from corral.domain.events import Event
from corral.domain.events.base import EXTENSION_PREFIX
from corral.store.paging import Cursor, Listing, Period, Slice
from corral.store.prepared import Prepared
from corral.store.tables import events, inbox
from corral.store.tx import Tx, owned

_PENDING_FROM = 2**62
"""Lists show pending input after all logged events, as if its sequence numbers began here."""


class Entry(NamedTuple):
    """An event as it is stored. Clients get `body` as it stands, with no parsing on the way."""

    seq: int
    id: str
    type: str
    thread_id: str | None
    """None for the session's own events, which are in no thread's history."""
    in_primary_log: bool
    at: int | None
    body: str
    private: str | None

    def event(self) -> Event:
        fields = json.loads(self.body)
        if self.private:
            fields["private"] = json.loads(self.private)
        return kinds.parse(fields)


@dataclass(frozen=True, slots=True)
class View:
    """The events that one reader gets."""

    session_id: str
    child_thread_id: str | None = None
    """None for the primary log."""
    extensions: bool = False
    types: Collection[str] = ()

    def shows(self, entry: Entry) -> bool:
        audience = entry.thread_id == self.child_thread_id if self.child_thread_id else entry.in_primary_log
        wanted = self.extensions or not entry.type.startswith(EXTENSION_PREFIX)
        return audience and wanted and (not self.types or entry.type in self.types)

    def conditions(self, kind: ColumnElement[str]) -> Iterator[ColumnElement[bool]]:
        if not self.extensions:
            yield ~kind.startswith(EXTENSION_PREFIX)
        if self.types:
            yield kind.in_(self.types)


_ENTRIES = select(*(events.c[name] for name in Entry._fields)).where(owned(events, "session_id"))
_AFTER = _ENTRIES.where(events.c.seq > bindparam("after")).order_by(events.c.seq)
_NEXT = Prepared(_AFTER.limit(bindparam("most")))
_HISTORY = _AFTER.where(events.c.thread_id == bindparam("thread_id"), events.c.seq <= bindparam("last"))
_ANSWERS = _AFTER.where(events.c.refers_to == bindparam("call_id"))
_BY_ID = _ENTRIES.where(events.c.id == bindparam("event_id"))


def topic(session_id: str) -> str:
    """Listeners get each commit's entries as a list, each `Preview`, an `Event` if the session ends, or `Missed`."""
    return f"log/{session_id}"


def after(tx: Tx, session_id: str, seq: int, limit: int) -> list[Entry]:
    return [Entry._make(row) for row in tx.rows(_NEXT, the_session_id=session_id, after=seq, most=limit)]


def history(tx: Tx, session_id: str, thread_id: str, seqs: range) -> list[Entry]:
    bounds = {"after": seqs.start - 1, "last": seqs.stop - 1}
    return [Entry._make(row) for row in tx.run(_HISTORY, the_session_id=session_id, thread_id=thread_id, **bounds)]


def of_types(tx: Tx, session_id: str, types: Collection[str], *, after: int) -> list[Entry]:
    rows = tx.run(_AFTER.where(events.c.type.in_(types)), the_session_id=session_id, after=after)
    return [Entry._make(row) for row in rows]


def nearest(
    tx: Tx, session_id: str, seqs: range, types: Collection[str], *, last: bool = False, thread_id: str | None = None
) -> Entry | None:
    """The first or last event of these types in a range."""
    return next(iter(among(tx, session_id, seqs, types, 1, last=last, thread_id=thread_id)), None)


def first_from(tx: Tx, session_id: str, seq: int, *types: str, thread_id: str | None = None) -> Entry | None:
    return nearest(tx, session_id, range(seq, _PENDING_FROM), types, thread_id=thread_id)


def find(tx: Tx, session_id: str, event_id: str) -> Entry | None:
    row = tx.run(_BY_ID, the_session_id=session_id, event_id=event_id).first()
    return Entry._make(row) if row else None


def mentioning(
    tx: Tx, session_id: str, types: Collection[str], words: Collection[str], *, before: int | None, limit: int
) -> list[Entry]:
    """The events of any thread whose JSON has one of these lower-case words. The newest comes first."""
    has_word = or_(*(func.lower(events.c.body).contains(word, autoescape=True) for word in words))
    query = _ENTRIES.where(events.c.type.in_(types), has_word, events.c.seq < (before or _PENDING_FROM))
    rows = tx.run(query.order_by(events.c.seq.desc()).limit(limit), the_session_id=session_id)
    return [Entry._make(row) for row in rows]


def among(
    tx: Tx,
    session_id: str,
    seqs: range,
    types: Collection[str],
    limit: int,
    *,
    last: bool = False,
    thread_id: str | None = None,
) -> list[Entry]:
    """The first or last events of these types in a range, in the log's order."""
    query = _ENTRIES.where(events.c.seq >= seqs.start, events.c.seq < seqs.stop, events.c.type.in_(types))
    if thread_id:
        query = query.where(events.c.thread_id == thread_id)
    rows = tx.run(query.order_by(events.c.seq.desc() if last else events.c.seq).limit(limit), the_session_id=session_id)
    return sorted(Entry._make(row) for row in rows)


def answers(tx: Tx, session_id: str, call: Entry) -> list[Event]:
    """The confirmation and the result that the call has had."""
    rows = tx.run(_ANSWERS, the_session_id=session_id, call_id=call.id, after=call.seq)
    return [Entry._make(row).event() for row in rows]


def page(tx: Tx, view: View, primary_thread_id: str, listing: Listing) -> Slice[Entry]:
    audience = events.c.thread_id == view.child_thread_id if view.child_thread_id else events.c.in_primary_log
    logged = _ENTRIES.where(audience, *view.conditions(events.c.type), *listing.period.on(events.c.at))
    position = inbox.c.position + literal(_PENDING_FROM, BigInteger)
    waiting = select(position, inbox.c.id, inbox.c.type, inbox.c.thread_id, true(), null(), inbox.c.body, null()).where(
        owned(inbox, "session_id"),
        inbox.c.thread_id == (view.child_thread_id or primary_thread_id),
        # The API has no form for these while they wait.
        ~inbox.c.type.startswith("agent.") & ~inbox.c.type.startswith("span."),
        *view.conditions(inbox.c.type),
    )
    # Pending input has no time yet, so it is in no period.
    parts = [(logged, events.c.seq), *([(waiting, position)] if listing.period == Period() else [])]
    rising, cursor = listing.order == "asc", listing.cursor()
    found: list[Entry] = []
    for query, seq in parts if rising else reversed(parts):
        if cursor:
            query = query.where(seq > cursor.at if rising else seq < cursor.at)
        query = query.order_by(seq if rising else seq.desc()).limit(listing.limit + 1 - len(found))
        found += (Entry._make(row) for row in tx.run(query, the_session_id=view.session_id))
    entries = found[: listing.limit]
    if rising and len(found) > len(entries):
        # Pending input moves when it is taken, so a cursor into it would skip events.
        entries = [entry for entry in entries if entry.seq < _PENDING_FROM] or entries
    return Slice(entries, str(Cursor(order=listing.order, at=entries[-1].seq)) if len(found) > len(entries) else None)

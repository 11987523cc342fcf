"""Input that a thread's brain has not consumed yet. Use it only while holding the session's lock."""

from collections.abc import Sequence

from sqlalchemy import bindparam, delete, func, select

from corral.domain import events, json
from corral.domain.events import Event
from corral.domain.media import digests_in
from corral.store import jobs, references, threads
from corral.store.prepared import Prepared
from corral.store.tables import inbox
from corral.store.tx import Tx, owned

WAKE = "wake"
"""The kind of job that gets a brain to look at a thread."""

_OF_THREAD = owned(inbox, "session_id", "thread_id")
_PENDING = Prepared(select(inbox.c.body).where(_OF_THREAD).order_by(inbox.c.position))
_ALL_PENDING = Prepared(select(inbox.c.body).where(owned(inbox, "session_id")).order_by(inbox.c.position))
_LAST_POSITION = Prepared(select(func.max(inbox.c.position).label("position")).where(owned(inbox, "session_id")))
_TAKE = Prepared(delete(inbox).where(_OF_THREAD, inbox.c.id == bindparam("event_id")))


def topic(session_id: str, thread_id: str) -> str:
    return f"inbox/{session_id}/{thread_id}"


def post(tx: Tx, session_id: str, thread_id: str, inputs: Sequence[Event]) -> None:
    last = tx.rows(_LAST_POSITION, the_session_id=session_id)[0].position or 0
    address = {"session_id": session_id, "thread_id": thread_id}
    rows = [
        address | {"position": position, "id": event.id, "type": event.type, "body": event.model_dump_json()}
        for position, event in enumerate(inputs, last + 1)
    ]
    tx.insert(inbox, rows)
    references.add(tx, session_id, digests_in(inputs))
    wake(tx, session_id, thread_id)


def wake(tx: Tx, session_id: str, thread_id: str) -> None:
    threads.change(tx, session_id, thread_id, busy=True)
    # A fork's children keep their ids, so a thread's id is no key by itself.
    jobs.schedule(tx, WAKE, f"{session_id}/{thread_id}")
    tx.signal(topic(session_id, thread_id))


def pending(tx: Tx, session_id: str, thread_id: str | None = None) -> list[Event]:
    """Of one thread, or of all."""
    rows = tx.rows(_PENDING if thread_id else _ALL_PENDING, the_session_id=session_id, the_thread_id=thread_id)
    return [events.parse(json.loads(row.body)) for row in rows]


def take(tx: Tx, session_id: str, thread_id: str, event_id: str) -> None:
    tx.apply(_TAKE, the_session_id=session_id, the_thread_id=thread_id, event_id=event_id)


def empty(tx: Tx, session_id: str, thread_id: str) -> None:
    tx.run(delete(inbox).where(_OF_THREAD), the_session_id=session_id, the_thread_id=thread_id)

"""Points in a session's past."""

from dataclasses import dataclass
from functools import partial

from corral.brain.pictures import Picture, Pictures
from corral.domain.errors import Invalid
from corral.store import Store, Tx, log, sessions
from corral.store.log import Entry

_REQUEST_END = "span.model_request_end"


@dataclass(frozen=True, slots=True)
class Point:
    """The moment just before an event, between two steps."""

    event_id: str | None
    seq: int
    picture: Picture


@dataclass(frozen=True, slots=True)
class Points:
    store: Store
    pictures: Pictures

    async def before(self, workspace_id: str, session_id: str, event_id: str) -> Point:
        entry = await self.store.read(workspace_id, partial(_known, session_id, "before_event_id", event_id))
        picture = await self.pictures.at(workspace_id, session_id, entry.seq - 1)
        if step := picture.transcript.open_step:
            raise Invalid(
                f"before_event_id: {event_id} is inside a step, and a call cannot be parted from its result. "
                f"The nearest valid choice is {step.id}, where that step starts."
            )
        return Point(event_id, entry.seq, picture)

    async def latest(self, workspace_id: str, session_id: str) -> Point:
        """The end of the log or, while a step is under way, the start of that step."""
        session = await self.store.read(workspace_id, partial(sessions.get, session_id=session_id))
        picture = await self.pictures.at(workspace_id, session_id, session.last_seq)
        if step := picture.transcript.open_step:
            return await self.before(workspace_id, session_id, step.id)
        return Point(None, session.last_seq + 1, picture)

    async def seen_at(self, workspace_id: str, session_id: str, event_id: str) -> tuple[Picture, str | None]:
        """The context of the request that made this event or first saw it, with that request's id.

        Where the turn has no such request, it is the context as the event left it. A child's event gives that child's.
        """

        def find(tx: Tx) -> tuple[str, int, bool]:
            entry = _known(session_id, "at", event_id, tx)
            thread_id = entry.thread_id or sessions.get(tx, session_id).primary_thread_id
            end = log.first_from(
                tx, session_id, entry.seq, _REQUEST_END, "session.thread_status_idle", thread_id=thread_id
            )
            return (thread_id, end.seq - 1, True) if end and end.type == _REQUEST_END else (thread_id, entry.seq, False)

        thread_id, seq, in_request = await self.store.read(workspace_id, find)
        picture = await self.pictures.at(workspace_id, session_id, seq, thread_id)
        return picture, picture.state.request.id if in_request and picture.state.request else None


def _known(session_id: str, field: str, event_id: str, tx: Tx) -> Entry:
    session = sessions.get(tx, session_id)
    if entry := log.find(tx, session_id, event_id):
        return entry
    message = log.nearest(tx, session_id, range(session.last_seq + 1), ("user.message",), last=True)
    hint = f"Its latest message is {message.id}." if message else "It has no messages yet."
    raise Invalid(f"{field}: session {session_id} has no event {event_id[:80]!r}. {hint}")

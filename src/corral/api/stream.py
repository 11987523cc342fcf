"""A session's events as server-sent events. The log is the buffer, so a slow reader holds nothing up."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from functools import partial

from starlette.types import Receive, Scope, Send

from corral.api import confinement, rendering
from corral.api.caller import Caller
from corral.api.responses import EventStream
from corral.domain import clock
from corral.domain.errors import Invalid, NotFound, Unavailable
from corral.domain.events import Event
from corral.domain.events.previews import EventStart, Preview
from corral.domain.events.session import SessionGone, SessionTerminated
from corral.store import Quick, Tx, inbox, log, sessions
from corral.store.hub import Missed
from corral.store.log import Entry, View
from corral.store.sessions import SessionRow

CLOSING = "closing"
"""The topic on which the server says that it is shutting down."""

HEARTBEAT_SECONDS = 15.0
YOUNG_TURN = 5 * clock.SECOND
LONGEST_QUEUE = 512
BATCH = 200
OUTAGE_PAUSE = 0.5


async def stream(who: Caller, view: View, last_event_id: str | None, previews: Collection[str]) -> EventStream:
    seq, session = await who.read(Quick(partial(_starting_point, view, last_event_id)))
    previews = () if isinstance(who.credential, confinement.Confined) else previews
    reader = _Reader(who, view, seq, view.child_thread_id or session.primary_thread_id, previews)
    if session.archived_at:
        reader.hear(SessionTerminated(processed_at=clock.to_datetime(session.archived_at)))
    return _Response(reader)


def _starting_point(view: View, last_event_id: str | None, tx: Tx) -> tuple[int, SessionRow]:
    session = sessions.get(tx, view.session_id)
    standing = session.standing
    if last_event_id:
        if entry := log.find(tx, session.id, last_event_id):
            return entry.seq, session
        if all(event.id != last_event_id for event in inbox.pending(tx, session.id)):
            raise Invalid(f"Last-Event-ID: {last_event_id[:80]!r} is not an event of this session")
    # Many clients send first and open the stream second. They should still see their turn from its start.
    if standing.status != "idle" and standing.turn_start and clock.now() - standing.turn_start[1] < YOUNG_TURN:
        return standing.turn_start[0] - 1, session
    return session.last_seq, session


class _Reader:
    def __init__(self, who: Caller, view: View, seq: int, thread_id: str, previews: Collection[str]) -> None:
        self._who, self._view, self._seq, self._thread_id, self._previews = who, view, seq, thread_id, previews
        self._queue: deque[list[Entry] | Preview | Event | Missed | None] = deque()
        self._news = asyncio.Event()
        self._behind, self._wanted = True, True
        self._previewing: str | None = None
        self._replayed: set[str] = set()
        self._next_beat = _time_of_next_beat()

    async def frames(self) -> AsyncIterator[bytes]:
        hub = self._who.core.store.hub
        with (
            hub.listen(log.topic(self._view.session_id), self.hear),
            hub.listen(CLOSING, self.hear),
            suppress(Unavailable, NotFound),  # The client resumes with Last-Event-ID.
        ):
            while self._wanted:
                if time.monotonic() >= self._next_beat:
                    self._next_beat = _time_of_next_beat()
                    yield b": still here\n\n"
                elif self._behind:
                    yield await self._catch_up()
                elif not self._queue:
                    await self._wait()
                elif isinstance(item := self._queue.popleft(), list):
                    self._behind = item[0].seq > self._seq + 1
                    if not self._behind and (frames := await self._render(item)):
                        yield frames
                elif isinstance(item, Missed):
                    self._behind = True
                elif isinstance(item, Preview):
                    if self._follows(item):
                        yield _frame(item.frame.type, item.frame.model_dump_json().encode())
                else:
                    yield _frame(item.type, item.model_dump_json().encode()) if item else b""
                    return

    def hear(self, item: list[Entry] | Preview | Event | Missed | None) -> None:
        if isinstance(item, Preview) and not (self._previews and item.thread_id == self._thread_id):
            return
        if len(self._queue) >= LONGEST_QUEUE:
            self._queue.clear()
            self._behind, self._previewing = True, None  # A preview may stop early, but must have no hole.
        self._queue.append(item)
        self._news.set()

    def stop(self) -> None:
        self._wanted = False
        self._news.set()

    async def _wait(self) -> None:
        self._news.clear()
        timer = asyncio.get_running_loop().call_later(max(0.001, self._next_beat - time.monotonic()), self._news.set)
        try:
            await self._news.wait()
        finally:
            timer.cancel()

    async def _catch_up(self) -> bytes:
        self._behind = False

        def read(tx: Tx) -> tuple[list[Entry], int | None]:
            entries = log.after(tx, self._view.session_id, self._seq, BATCH)
            # Word of a session's end can get lost between nodes.
            return entries, None if entries else sessions.get(tx, self._view.session_id).archived_at

        try:
            entries, archived_at = await self._who.read(read)
        except NotFound:
            self.hear(SessionGone(processed_at=clock.to_datetime(clock.now())))
            return b""
        except Unavailable:  # The SDKs do not reconnect, so the stream waits for the database.
            self._behind = None not in self._queue
            await asyncio.sleep(OUTAGE_PAUSE)
            return b""
        if archived_at:
            self.hear(SessionTerminated(processed_at=clock.to_datetime(archived_at)))
        self._behind |= len(entries) == BATCH
        self._replayed = {entry.id for entry in entries} or self._replayed
        return await self._render(entries)

    async def _render(self, entries: list[Entry]) -> bytes:
        frames = []
        new = [entry for entry in entries if entry.seq > self._seq and self._view.shows(entry)]
        for entry in await confinement.sifted(self._who, self._view.session_id, new):
            data = await self._who.with_media(rendering.in_view(entry, self._view))
            frames.append(b"id: %b\n%b" % (entry.id.encode(), _frame(entry.type, data)))
        for entry in entries:
            if entry.id == self._previewing:
                self._previewing = None
            self._seq = max(self._seq, entry.seq)
        return b"".join(frames)

    def _follows(self, preview: Preview) -> bool:
        """Deltas go only to a reader that has had their start, and has not had the event itself."""
        if not isinstance(preview.frame, EventStart):
            return preview.frame.event_id == self._previewing
        upcoming = preview.frame.event
        wanted = upcoming.type in self._previews and upcoming.id not in self._replayed
        if wanted and upcoming.type == "agent.message":
            self._previewing = upcoming.id
        return wanted


class _Response(EventStream):
    """Asks its reader to stop when the client leaves.

    Starlette would cancel it, which ties the whole request into a cycle that waits for a full garbage collection.
    """

    def __init__(self, reader: _Reader) -> None:
        super().__init__(reader.frames())
        self._reader = reader

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        leaving = asyncio.create_task(self.listen_for_disconnect(receive))
        leaving.add_done_callback(lambda _: self._reader.stop())
        try:
            await self.stream_response(send)
        finally:
            leaving.cancel()


def _time_of_next_beat() -> float:
    """Streams share a few dozen moments, since waking the server for each costs more than the heartbeat itself."""
    grain = HEARTBEAT_SECONDS / 60
    return (time.monotonic() + HEARTBEAT_SECONDS) // grain * grain


def _frame(name: str, data: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data)

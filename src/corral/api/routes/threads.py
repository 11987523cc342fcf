from typing import Annotated

from fastapi import Header, Query, Response
from pydantic import Field

from corral.api import rendering
from corral.api.caller import Caller, Who
from corral.api.queries import PageQuery, page_of
from corral.api.responses import EventStream
from corral.api.routes.events import EventQuery, StreamQuery, history
from corral.api.routing import router
from corral.api.stream import stream
from corral.domain.events import Opaque
from corral.domain.resources.common import Page
from corral.domain.resources.sessions import Status, Thread
from corral.operations.threads import archive
from corral.store import Tx, log, sessions, threads

routes = router("/v1/sessions/{session_id}/threads", "Threads")


class ThreadQuery(PageQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] = 1000
    statuses: list[Status] = Field(default_factory=list, alias="statuses[]")


@routes.get("", response_model=Page[Thread])
async def list_threads(who: Who, session_id: str, query: Annotated[ThreadQuery, Query()]) -> Response:
    def page(tx: Tx) -> Page[Thread]:
        session = sessions.get(tx, session_id)
        rows = threads.page(tx, session_id, query.listing("asc"), graders=who.extensions)
        found = page_of(rows.map(lambda row: rendering.thread(row, session, extensions=who.extensions)))
        wanted = [thread for thread in found.data if not query.statuses or thread.status in query.statuses]
        return found.model_copy(update={"data": wanted})

    return await who.show(page)


@routes.get("/{thread_id}", response_model=Thread)
async def get_thread(who: Who, session_id: str, thread_id: str) -> Response:
    return await who.show(lambda tx: _rendered(tx, who, session_id, threads.get(tx, session_id, thread_id)))


@routes.post("/{thread_id}/archive", response_model=Thread)
async def archive_thread(who: Who, session_id: str, thread_id: str) -> Response:
    return await who.commit(lambda tx: _rendered(tx, who, session_id, archive(tx, session_id, thread_id)))


@routes.get("/{thread_id}/events", response_model=Page[Opaque])
async def list_thread_events(
    who: Who, session_id: str, thread_id: str, query: Annotated[EventQuery, Query()]
) -> Response:
    return await history(who, await _view(who, session_id, thread_id, query.types), query)


@routes.get("/{thread_id}/stream", response_class=EventStream)
async def stream_thread_events(
    who: Who,
    session_id: str,
    thread_id: str,
    query: Annotated[StreamQuery, Query()],
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    return await stream(who, await _view(who, session_id, thread_id, []), last_event_id, query.event_deltas)


async def _view(who: Caller, session_id: str, thread_id: str, types: list[str]) -> log.View:
    thread = await who.read(lambda tx: threads.get(tx, session_id, thread_id))
    return log.View(session_id, thread.id if thread.parent_id else None, who.extensions, types)


def _rendered(tx: Tx, who: Caller, session_id: str, thread: threads.ThreadRow) -> Thread:
    return rendering.thread(thread, sessions.get(tx, session_id), extensions=who.extensions)

from dataclasses import replace
from typing import Annotated

from fastapi import Header, Query, Response
from pydantic import Field

from corral.api import confinement, rendering
from corral.api.caller import Caller, Who, json_response
from corral.api.queries import CommonQuery, PeriodQuery
from corral.api.responses import EventStream
from corral.api.routing import router
from corral.api.stream import stream
from corral.domain import json
from corral.domain.errors import NotFound
from corral.domain.events import Opaque
from corral.domain.events.previews import Previewed
from corral.domain.resources.common import Page
from corral.domain.resources.session_params import SendEvents
from corral.domain.wire import Wire
from corral.operations.intake import take_in
from corral.operations.send import send
from corral.store import Quick, Tx, log, sessions
from corral.store.paging import Order, Slice

routes = router("/v1/sessions/{session_id}/events", "Events")


class EventQuery(PeriodQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] = 1000
    order: Order = "asc"
    types: list[str] = Field(default_factory=list, alias="types[]")


class StreamQuery(CommonQuery):
    event_deltas: list[Previewed] = Field(default_factory=list, alias="event_deltas[]")


class Echo(Wire):
    data: list[Opaque]


@routes.post("", response_model=Echo)
async def send_events(who: Who, session_id: str, params: SendEvents) -> Response:
    await confinement.vet(who, session_id, params.events)
    batch = await take_in(who.core.sources, who.workspace_id, params.events)

    def echo(tx: Tx) -> bytes:
        """One event to a line. Media are put in afterwards, so that an idempotency record holds no copy of them."""
        return b"\n".join(event.model_dump_json().encode() for event in send(tx, session_id, batch))

    events = [await who.with_media(line) for line in (await who.write(Quick(echo))).split(b"\n")]
    return json_response(b'{"data":[%b]}' % b",".join(events))


@routes.get("", response_model=Page[Opaque])
async def list_events(who: Who, session_id: str, query: Annotated[EventQuery, Query()]) -> Response:
    return await history(who, log.View(session_id, None, who.extensions, query.types), query)


@routes.get("/stream", response_class=EventStream)
async def stream_events(
    who: Who,
    session_id: str,
    query: Annotated[StreamQuery, Query()],
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    return await stream(who, log.View(session_id, None, who.extensions), last_event_id, query.event_deltas)


@routes.get("/{event_id}", response_model=Opaque)
async def get_event(who: Who, session_id: str, event_id: str, _: Annotated[CommonQuery, Query()]) -> Response:
    entry = await who.read(lambda tx: log.find(tx, sessions.get(tx, session_id).id, event_id))
    if entry is None:
        raise NotFound(f"There is no event {event_id[:80]!r} in the log of session {session_id!r}.")
    return json_response(await who.with_media(rendering.event(entry, extensions=who.extensions)))


async def history(who: Caller, view: log.View, query: EventQuery) -> Response:
    def page(tx: Tx) -> Slice[log.Entry]:
        return log.page(tx, view, sessions.get(tx, view.session_id).primary_thread_id, listing)

    listing = query.listing(query.order)
    found = await who.read(page)
    # The SDKs take an empty page for the last.
    while not (entries := await confinement.sifted(who, view.session_id, found.items)) and found.next_page:
        listing = replace(listing, page=found.next_page)
        found = await who.read(page)
    events = [await who.with_media(rendering.in_view(entry, view)) for entry in entries]
    return json_response(b'{"data":[%b],"next_page":%b}' % (b",".join(events), json.dumps(found.next_page)))

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from corral.api.caller import Who
from corral.api.responses import Download
from corral.api.routing import router
from corral.domain import json
from corral.domain.errors import NotFound
from corral.domain.resources.files import media_type
from corral.features.timeline import steps
from corral.features.timeline.family import Family, family
from corral.features.timeline.growth import Growths
from corral.features.timeline.history import History, HistoryQuery, history
from corral.features.timeline.outline import Outlines
from corral.store import log, sessions


def routes_of(outlines: Outlines, growths: Growths) -> APIRouter:
    routes = router("/v1/sessions/{session_id}", "Timeline")

    @routes.get("/steps", response_model=steps.Steps)
    async def list_steps(who: Who, session_id: str, query: Annotated[steps.StepQuery, Query()]) -> Response:
        """The log by the step numbers of `corral log`, with Corral's own events. Media have a `stored` source."""
        thread_id = await who.read(partial(steps.thread_of, session_id, query))
        outline = await outlines.of(who.workspace_id, session_id, thread_id)
        return await who.show(partial(steps.page, outline, query))

    @routes.get("/events/{event_id}/content/{index}", response_class=Download)
    async def read_media(who: Who, session_id: str, event_id: str, index: Annotated[int, Path(ge=0)]) -> Response:
        """The bytes of an image or a document in an event."""
        entry = await who.read(lambda tx: log.find(tx, sessions.get(tx, session_id).id, event_id))
        match (json.loads(entry.body).get("content") or [])[index : index + 1] if entry else None:
            case [{"source": {"type": "blob", "digest": digest, "media_type": claimed}}]:
                pieces = await who.core.blobs.stream(who.workspace_id, digest)
                return Download(pieces, media_type=media_type("", claimed))
        raise NotFound(f"Session {session_id!r} has no event {event_id[:80]!r} with media at content.{index}.")

    @routes.get("/context/history")
    async def chart_context(who: Who, session_id: str, query: Annotated[HistoryQuery, Query()]) -> History:
        """The size of the context by kind, over the steps that no rewind has undone."""
        outline = await outlines.of(who.workspace_id, session_id, query.thread_id)
        return history(await growths.of(who.workspace_id, outline), outline, query)

    @routes.get("/family", response_model=Family)
    async def list_relatives(who: Who, session_id: str) -> Response:
        """The tree of forks and handoffs that this session is in."""
        return await who.show(partial(family, session_id))

    return routes

from collections.abc import Callable
from typing import Annotated

from fastapi import Query, Response

from corral.api import rendering
from corral.api.caller import Caller, Who, json_response
from corral.api.queries import CommonQuery
from corral.api.routing import router
from corral.context import Transcript
from corral.context.inspection import Inspection, inspect
from corral.domain import json
from corral.domain.errors import NotFound
from corral.domain.events import Event, Opaque
from corral.domain.events.context import (
    Cleared,
    Compacted,
    CompactionRequested,
    CompactParams,
    Excluded,
    ExclusionParams,
    Lifted,
    Pinned,
    PinParams,
)
from corral.domain.events.model import Receipt
from corral.domain.goal import GoalState
from corral.domain.json import JsonObject
from corral.domain.resources.common import Page
from corral.operations import directives
from corral.store import Tx, log
from corral.store.log import Entry

routes = router("/v1/sessions/{session_id}", "Context")

_OR_QUEUED: dict[int | str, JsonObject] = {202: {"model": Opaque, "description": "The brain has not got to it yet."}}


class AtQuery(CommonQuery):
    at: str | None = None
    thread_id: str | None = None
    """A child thread, as it is now."""


class Compaction(Compacted):
    corral: Receipt


@routes.get("/context")
async def inspect_context(who: Who, session_id: str, query: Annotated[AtQuery, Query()]) -> Inspection:
    transcript, request_id = await _as_of(who, session_id, query)
    changed: list[str] = []
    if transcript.cited_paths():
        period = {"since": transcript.goal_event_id, "until": request_id or query.at}
        changed = await who.core.checkpoints.changed(who.workspace_id, session_id, **period)
    return inspect(transcript, request_id, changed)


@routes.get("/state")
async def get_goal_state(who: Who, session_id: str, query: Annotated[AtQuery, Query()]) -> GoalState:
    return (await _as_of(who, session_id, query))[0].goal or GoalState()


@routes.post("/compact", response_model=Compaction, responses=_OR_QUEUED)
async def compact(who: Who, session_id: str, params: CompactParams | None = None) -> Response:
    await who.require_funds()
    request = CompactionRequested(instructions=params.instructions if params else None)
    return await _applied(
        who, session_id, lambda tx: directives.post(tx, session_id, request), directives.compaction_for
    )


@routes.post("/clear", response_model=Cleared, responses=_OR_QUEUED)
async def clear(who: Who, session_id: str) -> Response:
    return await _applied(who, session_id, lambda tx: directives.post(tx, session_id, Cleared()))


@routes.post("/pins", response_model=Pinned, responses=_OR_QUEUED)
async def pin(who: Who, session_id: str, params: PinParams) -> Response:
    transcript = await _now(who, session_id)
    return await _applied(who, session_id, lambda tx: directives.pin(tx, session_id, params, transcript))


@routes.get("/pins")
async def list_pins(who: Who, session_id: str) -> Page[Pinned]:
    return Page(data=list((await _now(who, session_id)).pins.values()))


@routes.delete("/pins/{pin_id}", response_model=Lifted, responses=_OR_QUEUED)
async def lift_pin(who: Who, session_id: str, pin_id: str) -> Response:
    return await _lift(who, session_id, "pin", pin_id, list((await _now(who, session_id)).pins))


@routes.post("/exclusions", response_model=Excluded, responses=_OR_QUEUED)
async def exclude(who: Who, session_id: str, params: ExclusionParams) -> Response:
    transcript = await _now(who, session_id)
    return await _applied(who, session_id, lambda tx: directives.exclude(tx, session_id, params, transcript))


@routes.get("/exclusions")
async def list_exclusions(who: Who, session_id: str) -> Page[Excluded]:
    return Page(data=list((await _now(who, session_id)).exclusions.values()))


@routes.delete("/exclusions/{exclusion_id}", response_model=Lifted, responses=_OR_QUEUED)
async def lift_exclusion(who: Who, session_id: str, exclusion_id: str) -> Response:
    return await _lift(who, session_id, "exclusion", exclusion_id, list((await _now(who, session_id)).exclusions))


async def _now(who: Caller, session_id: str) -> Transcript:
    return (await who.core.pictures.at(who.workspace_id, session_id)).transcript


async def _as_of(who: Caller, session_id: str, query: AtQuery) -> tuple[Transcript, str | None]:
    if query.at is None:
        return (await who.core.pictures.at(who.workspace_id, session_id, thread_id=query.thread_id)).transcript, None
    picture, request_id = await who.core.points.seen_at(who.workspace_id, session_id, query.at)
    return picture.transcript, request_id


async def _lift(who: Caller, session_id: str, kind: str, event_id: str, in_force: list[str]) -> Response:
    if event_id not in in_force:
        raise NotFound(f"There is no {kind} {event_id[:80]!r}. Those in force are: {', '.join(in_force) or 'none'}.")
    return await _applied(who, session_id, lambda tx: directives.post(tx, session_id, Lifted(event_id=event_id)))


async def _applied(
    who: Caller,
    session_id: str,
    post: Callable[[Tx], Event],
    find: Callable[[Tx, str, str], Entry | None] = log.find,
) -> Response:
    """Answers with the logged event or, if the brain has not got to it in time, with a 202 and the queued one."""
    queued = await who.write(post)
    event_id = json.loads(queued)["id"]
    entry = await directives.outcome(
        who.core.store, who.workspace_id, lambda tx: find(tx, session_id, event_id), session_id
    )
    response = json_response(rendering.event(entry, extensions=True) if entry else queued)
    response.status_code = 200 if entry else 202
    return response

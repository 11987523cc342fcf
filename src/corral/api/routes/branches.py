from fastapi import Response

from corral.api.caller import Who
from corral.api.routes.sessions import rendered
from corral.api.routing import router
from corral.domain.resources.session_params import ForkParams, HandoffParams, RewindParams
from corral.domain.resources.sessions import Session
from corral.operations.branches import Rewind

routes = router("/v1/sessions/{session_id}", "Context")


@routes.post("/rewind", response_model=Rewind)
async def rewind(who: Who, session_id: str, params: RewindParams) -> Response:
    if repeat := await who.repeated():
        return repeat
    branches = who.core.branches
    point = await branches.prepare_rewind(who.workspace_id, session_id, params)
    response = await who.commit(lambda tx: branches.rewind(tx, session_id, params, point))
    await who.core.checkpoints.restore(who.workspace_id, session_id)
    return response


@routes.post("/fork", response_model=Session)
async def fork(who: Who, session_id: str, params: ForkParams | None = None) -> Response:
    if repeat := await who.repeated():
        return repeat
    branches, wanted = who.core.branches, params or ForkParams()
    point = await branches.prepare_fork(who.workspace_id, session_id, wanted)
    return await who.commit(rendered(who, lambda tx: branches.fork(tx, session_id, wanted, point)))


@routes.post("/handoff", response_model=Session)
async def hand_off(who: Who, session_id: str, params: HandoffParams) -> Response:
    if repeat := await who.repeated():
        return repeat
    branches = who.core.branches
    await who.require_funds()
    point, events = await branches.prepare_handoff(who.workspace_id, session_id, params)
    return await who.commit(rendered(who, lambda tx: branches.hand_off(tx, session_id, params, point, events)))

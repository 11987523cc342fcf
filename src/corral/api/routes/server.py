import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response

import corral
from corral.api.caller import Who
from corral.api.core import Core
from corral.api.lazy import LazyRoute
from corral.api.routing import router
from corral.domain.errors import Unavailable
from corral.domain.wire import Wire
from corral.store import ANY_WORKSPACE, keys

READY_WITHIN_SECONDS = 2

open_routes = APIRouter(tags=["Server"], route_class=LazyRoute)
routes = router("/v1/server", "Server")


class Health(Wire):
    status: Literal["ok"] = "ok"


class Readiness(Wire):
    status: Literal["ready", "draining", "database_unavailable"]


class ServerInfo(Wire):
    version: str
    default_model: str | None
    planner_model: str | None
    busy: bool


@open_routes.get("/healthz")
async def health() -> Health:
    return Health()


@open_routes.get("/readyz", responses={503: {"model": Readiness}})
async def readiness(request: Request, response: Response) -> Readiness:
    """Whether a load balancer should send requests here."""
    core: Core = request.app.state.core
    answer = Readiness(status="draining" if request.app.state.draining else "ready")
    try:
        await asyncio.wait_for(core.store.read(ANY_WORKSPACE, keys.exist), READY_WITHIN_SECONDS)
    except (Unavailable, TimeoutError):
        answer = Readiness(status="database_unavailable")
    response.status_code = 200 if answer.status == "ready" else 503
    return answer


@routes.get("")
async def describe_server(who: Who) -> ServerInfo:
    models = who.core.models
    return ServerInfo(
        version=corral.__version__,
        default_model=models.default_model,
        planner_model=models.roles.planner,
        busy=await who.core.busy(),
    )

from typing import Literal

from fastapi import APIRouter

import corral
from corral.api.caller import Who
from corral.api.lazy import LazyRoute
from corral.api.routing import router
from corral.domain.wire import Wire

open_routes = APIRouter(tags=["Server"], route_class=LazyRoute)
routes = router("/v1/server", "Server")


class Health(Wire):
    status: Literal["ok"] = "ok"


class ServerInfo(Wire):
    version: str
    default_model: str | None
    planner_model: str | None
    busy: bool


@open_routes.get("/healthz")
async def health() -> Health:
    return Health()


@routes.get("")
async def describe_server(who: Who) -> ServerInfo:
    models = who.core.models
    return ServerInfo(
        version=corral.__version__,
        default_model=models.default_model,
        planner_model=models.planner_model,
        busy=await who.core.busy(),
    )

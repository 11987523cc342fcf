import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client.exposition import choose_encoder
from sqlalchemy import func, select

from corral.api.caller import Who
from corral.api.core import Core
from corral.api.routing import router
from corral.domain import clock
from corral.domain.errors import Forbidden, Unavailable
from corral.features.telemetry.metrics import Metrics
from corral.features.telemetry.settings import TelemetrySettings
from corral.store import ANY_WORKSPACE, Tx, keys
from corral.store.session_states import AT_WORK, in_state
from corral.store.tables import jobs, sessions

PATIENCE_SECONDS = 2


def routes_of(metrics: Metrics, settings: TelemetrySettings) -> APIRouter:
    operators: set[str] = set()  # Remembered, so that a scrape can still tell that the database is away.

    async def read_metrics(request: Request) -> Response:
        """This node's figures, in Prometheus's format."""
        await _look_at_database(request.app.state.core, metrics)
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics.registry), media_type=media_type)

    async def read_metrics_with_key(who: Who, request: Request) -> Response:
        """This node's figures, in Prometheus's format. They cover all workspaces, so only the default one has them."""
        if not operators:
            operators.add(await who.read(lambda tx: keys.inside(tx, keys.DEFAULT_WORKSPACE).workspace_id))
        if who.workspace_id not in operators:
            raise Forbidden("/metrics covers the whole server, so it takes a key of the default workspace.")
        return await read_metrics(request)

    routes = APIRouter(tags=["Server"]) if settings.public_metrics else router("", "Server")
    routes.get("/metrics", response_class=Response)(read_metrics if settings.public_metrics else read_metrics_with_key)
    return routes


async def _look_at_database(core: Core, metrics: Metrics) -> None:
    try:
        at_work, due = await asyncio.wait_for(core.store.read(ANY_WORKSPACE, _counts), PATIENCE_SECONDS)
    except (Unavailable, TimeoutError):
        metrics.database_up.set(0)
        return
    metrics.database_up.set(1)
    metrics.jobs_due.set(due)
    for status in AT_WORK:
        metrics.sessions.labels(status).set(at_work.get(status, 0))


def _counts(tx: Tx) -> tuple[dict[str, int], int]:
    by_status = select(sessions.c.status, func.count().label("number")).where(in_state("running"))
    at_work = {row.status: row.number for row in tx.run(by_status.group_by(sessions.c.status))}
    return at_work, tx.run(select(func.count()).where(jobs.c.due_at <= clock.now())).scalar_one()

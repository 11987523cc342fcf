"""An environment's queue of work."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import Field

from corral.api.auth import needs
from corral.api.caller import Caller, Who, json_response
from corral.api.queries import CommonQuery, PageQuery, page_of
from corral.api.routing import router
from corral.domain import clock, json
from corral.domain.errors import Forbidden
from corral.domain.resources.common import Page, patched
from corral.domain.resources.environments import Environment
from corral.features.workers import leases, polling
from corral.features.workers.access import Worker, lock_work, require_self_hosted
from corral.features.workers.models import (
    Heartbeat,
    QueueStats,
    StopParams,
    Work,
    WorkShown,
    WorkUpdate,
)
from corral.features.workers.settings import LeaseSeconds
from corral.store import Tx, records


class PollQuery(CommonQuery):
    block_ms: Annotated[int, Field(ge=1, le=999)] | None = None
    reclaim_older_than_ms: Annotated[int, Field(ge=0, lt=2**31)] = 5000


class HeartbeatQuery(CommonQuery):
    desired_ttl_seconds: LeaseSeconds | None = None
    expected_last_heartbeat: str | None = None


class WorkQuery(PageQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] = 20


def work_routes(lease_seconds: int) -> APIRouter:
    routes = router("/v1/environments/{environment_id}/work", "Work")

    @routes.get("/poll", response_model=WorkShown | None)
    @needs("member")
    async def poll_for_work(
        who: Who,
        environment_id: str,
        query: Annotated[PollQuery, Query()],
        anthropic_worker_id: Annotated[str | None, Header()] = None,
    ) -> Response:
        await _require_worker(who, environment_id)
        queue = who.core.store, who.workspace_id, environment_id
        if anthropic_worker_id:
            await polling.note(*queue, anthropic_worker_id)
        wait, reclaim_after = (query.block_ms or 0) / 1000, query.reclaim_older_than_ms * clock.SECOND // 1000
        work = await polling.poll(*queue, who.key_id, wait=wait, reclaim_after=reclaim_after)
        return json_response(work.model_dump_json().encode() if work else b"null")

    @routes.get("/stats", response_model=QueueStats)
    async def get_queue_stats(who: Who, environment_id: str) -> Response:
        def stats(tx: Tx) -> QueueStats:
            require_self_hosted(records.get(tx, Environment, environment_id))
            return polling.stats(tx, environment_id)

        return await who.show(stats)

    @routes.get("", response_model=Page[WorkShown])
    async def list_work(who: Who, environment_id: str, query: Annotated[WorkQuery, Query()]) -> Response:
        await _require_worker(who, environment_id)
        return await who.show(
            lambda tx: page_of(records.page(tx, Work, query.listing(), parent_id=environment_id).map(Work.shown))
        )

    @routes.get("/{work_id}", response_model=WorkShown)
    async def get_work(who: Who, environment_id: str, work_id: str) -> Response:
        return await who.show(lambda tx: leases.get(tx, environment_id, work_id).shown())

    @routes.post("/{work_id}", response_model=WorkShown)
    async def update_work(who: Who, environment_id: str, work_id: str, params: WorkUpdate) -> Response:
        def update(tx: Tx) -> WorkShown:
            work = leases.lock(tx, environment_id, work_id)
            return leases.save(tx, work, metadata=patched(work.metadata, params.metadata)).shown()

        return await who.commit(update)

    @routes.post("/{work_id}/ack", response_model=WorkShown)
    async def acknowledge_work(who: Who, environment_id: str, work_id: str) -> Response:
        worker = await _require_worker(who, environment_id)
        return await who.commit(
            lambda tx: leases.acknowledge(tx, lock_work(tx, worker, environment_id, work_id)).shown()
        )

    @routes.post("/{work_id}/heartbeat", response_model=Heartbeat)
    async def record_heartbeat(
        request: Request, who: Who, environment_id: str, work_id: str, query: Annotated[HeartbeatQuery, Query()]
    ) -> Response:
        worker = await _require_worker(who, environment_id)

        def beat(tx: Tx) -> Heartbeat:
            work = lock_work(tx, worker, environment_id, work_id)
            return leases.heartbeat(tx, work, query.expected_last_heartbeat, query.desired_ttl_seconds or lease_seconds)

        try:
            return await who.commit(beat)
        except leases.LeaseLost as lost:
            return _refusal(lost, request.state.request_id)

    @routes.post("/{work_id}/stop", response_model=WorkShown)
    async def stop_work(who: Who, environment_id: str, work_id: str, params: StopParams | None = None) -> Response:
        worker = who.credential if isinstance(who.credential, Worker) else None

        def stop(tx: Tx) -> WorkShown:
            work = lock_work(tx, worker, environment_id, work_id)
            return leases.stop(tx, work, force=bool(params and params.force), by_its_worker=bool(worker)).shown()

        return await who.commit(stop)

    return routes


async def _require_worker(who: Caller, environment_id: str) -> Worker:
    if isinstance(who.credential, Worker):
        return who.credential
    require_self_hosted(await who.read(lambda tx: records.get(tx, Environment, environment_id)))
    raise Forbidden(f"This needs an environment key. POST /v1/environments/{environment_id}/keys makes one.")


def _refusal(lost: leases.LeaseLost, request_id: str) -> Response:
    """The only error whose details have more than a code."""
    details = {"error_code": lost.code, "current_state": lost.current_state.model_dump()}
    error = {"type": lost.kind, "message": lost.message, "details": details}
    body = json.dumps({"type": "error", "error": error, "request_id": request_id})
    return Response(body, lost.status, {"x-should-retry": "false"}, "application/json")

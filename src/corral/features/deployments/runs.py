"""Running a deployment. The session, the record of the run and the next slot's job commit together."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from corral.api.core import Core
from corral.domain import clock
from corral.domain.errors import Conflict, CorralError, Unavailable
from corral.domain.ids import new_id
from corral.features.deployments import launch, lifecycle, overlap, timetable
from corral.features.deployments.diagnosis import diagnose
from corral.features.deployments.launch import Launch
from corral.features.deployments.models import (
    LastingError,
    LastingErrorType,
    Manual,
    PausedByError,
    Run,
    RunError,
    Scheduled,
)
from corral.features.deployments.stored import Stored, StoredRun
from corral.store import Tx, notices, records
from corral.store.jobs import DueJob


async def by_hand(core: Core, workspace_id: str, deployment_id: str) -> Callable[[Tx], Run]:
    read, start = await _prepared(core, workspace_id, deployment_id)

    def run(tx: Tx) -> Run:
        deployment = lifecycle.require_live(records.lock(tx, Stored, deployment_id))
        if deployment.plan != read.plan:
            raise Conflict(f"Deployment {deployment_id} was changed while the run was starting. Run it again.")
        return _run(tx, deployment, start, Manual())

    return run


async def fire(core: Core, job: DueJob) -> None:
    done = False
    while not done:
        read, start = await _prepared(core, job.workspace_id, job.key)
        done = await core.store.write(job.workspace_id, partial(_fire, read, start))


def _fire(read: Stored, start: Launch, tx: Tx) -> bool:
    """False if the deployment has changed since it was read, so that the start has to be prepared again."""
    deployment = records.lock(tx, Stored, read.id)
    if (slot := timetable.due_slot(deployment)) is None:
        timetable.keep(tx, deployment)
        return True
    if deployment.plan != read.plan:
        return False
    run = _run(tx, deployment, start, Scheduled(scheduled_at=clock.to_datetime(slot)))
    last_run_at = run.created_at if run.session_id else deployment.last_run_at
    moved_on = deployment.model_copy(update={"last_slot": slot, "last_run_at": last_run_at})
    records.put(tx, timetable.book(tx, moved_on), verb="fired")
    for outcome in ("started", "failed" if run.error else "succeeded"):
        notices.post(tx, f"deployment_run.{outcome}", run.id, deployment_run_id=run.id)
    if run.error and run.error.type in get_args(LastingErrorType):
        lifecycle.pause(tx, deployment.id, PausedByError(error=LastingError(type=run.error.type)))
    return True


async def _prepared(core: Core, workspace_id: str, deployment_id: str) -> tuple[Stored, Launch]:
    """A refusal is put off until the launch, where the run can record it."""
    deployment = await core.store.read(workspace_id, lambda tx: records.get(tx, Stored, deployment_id))
    try:
        return deployment, await launch.prepare(core, workspace_id, deployment.plan, deployment_id)
    except Unavailable:
        raise
    except CorralError as refusal:
        return deployment, partial(_refuse, refusal)


def _refuse(refusal: CorralError, tx: Tx) -> str:
    raise refusal


def _attempt(tx: Tx, deployment: Stored, start: Launch) -> str | RunError:
    try:
        with tx.attempt():
            return start(tx)
    except CorralError as refusal:
        return diagnose(tx, deployment.plan, refusal)


def _run(tx: Tx, deployment: Stored, start: Launch, trigger: Manual | Scheduled) -> Run:
    outcome = overlap.objection(tx, deployment) or _attempt(tx, deployment, start)
    now = clock.utcnow()
    run = StoredRun(
        id=new_id("drun"),
        created_at=now,
        updated_at=now,
        deployment_id=deployment.id,
        agent=deployment.plan.agent,
        trigger_context=trigger,
        session_id=outcome if isinstance(outcome, str) else None,
        error=outcome if isinstance(outcome, RunError) else None,
    )
    return records.put(tx, run).shown()

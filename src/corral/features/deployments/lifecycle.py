"""Making, changing, pausing and archiving deployments."""

from collections.abc import Sequence

from corral.domain import clock
from corral.domain.cron import Cron
from corral.domain.errors import Invalid
from corral.domain.ids import new_id
from corral.domain.resources.agents import Agent
from corral.domain.resources.common import patched
from corral.domain.resources.multiagent import AgentReference
from corral.features.deployments import timetable, tokens
from corral.features.deployments.models import DeploymentCreate, DeploymentUpdate, PausedReason, ScheduleParams
from corral.features.deployments.stored import Stored
from corral.store import Tx, records, secrets
from corral.store.tx import Signal
from corral.vault import Sealer


def create(tx: Tx, sealer: Sealer, params: DeploymentCreate) -> Stored:
    _check(params.schedule)
    deployment_id, now = new_id("depl"), clock.utcnow()
    resources = tokens.take_out(tx, sealer, deployment_id, params.resources)
    plan = params.model_copy(update={"agent": _pinned(tx, params.agent), "resources": resources})
    return records.put(tx, timetable.book(tx, Stored(id=deployment_id, created_at=now, updated_at=now, plan=plan)))


def revised(deployment: Stored, params: DeploymentUpdate) -> DeploymentCreate:
    require_live(deployment)
    changes = {"metadata": patched(deployment.plan.metadata, params.metadata)}
    for name in params.model_fields_set - {"metadata"}:
        field, value = DeploymentCreate.model_fields[name], getattr(params, name)
        if not value and field.is_required():
            raise Invalid(f"{name}: cannot be cleared")
        changes[name] = value or field.get_default(call_default_factory=True)
    return deployment.plan.model_copy(update=changes)


def update(tx: Tx, sealer: Sealer, deployment_id: str, params: DeploymentUpdate) -> Stored:
    _check(params.schedule)
    old = records.lock(tx, Stored, deployment_id)
    plan = revised(old, params)
    if params.agent:
        plan = plan.model_copy(update={"agent": _pinned(tx, params.agent)})
    if "resources" in params.model_fields_set:
        plan = plan.model_copy(update={"resources": tokens.take_out(tx, sealer, deployment_id, plan.resources)})
    elif plan == old.plan:
        return old
    new = old.touched(plan=plan)
    # Booking again would drop a slot that is due this instant.
    return records.put(tx, new if plan.schedule == old.plan.schedule else timetable.book(tx, new))


def pause(tx: Tx, deployment_id: str, reason: PausedReason) -> Stored:
    deployment = require_live(records.lock(tx, Stored, deployment_id))
    if deployment.paused_reason:
        return deployment
    return records.put(tx, timetable.book(tx, deployment.touched(paused_reason=reason)), verb="paused")


def unpause(tx: Tx, deployment_id: str) -> Stored:
    deployment = require_live(records.lock(tx, Stored, deployment_id))
    if not deployment.paused_reason:
        return deployment
    return records.put(tx, timetable.book(tx, deployment.touched(paused_reason=None)), verb="unpaused")


def archive(tx: Tx, deployment_id: str) -> Stored:
    deployment = records.lock(tx, Stored, deployment_id)
    if deployment.archived_at:
        return deployment
    secrets.erase(tx, deployment_id)
    archived = deployment.touched(archived_at=clock.utcnow(), paused_reason=None)
    return records.put(tx, timetable.book(tx, archived), verb="archived")


def archive_with_agents(tx: Tx, signals: Sequence[Signal]) -> None:
    for _, message in signals:
        match message:
            case records.Change("archived", Agent() as agent):
                for deployment in records.under(tx, Stored, [agent.id]):
                    archive(tx, deployment.id)


def require_live(deployment: Stored) -> Stored:
    if deployment.archived_at:
        raise Invalid(f"Deployment {deployment.id} is archived, so it can only be read.")
    return deployment


def _check(schedule: ScheduleParams | None) -> None:
    if schedule:
        try:
            Cron.parse(schedule.expression, schedule.timezone, after=clock.now())
        except Invalid as error:
            raise Invalid(f"schedule: {error.message}") from None


def _pinned(tx: Tx, choice: AgentReference) -> AgentReference:
    agent = records.share(tx, Agent, choice.id)  # Or it could be archived meanwhile, and miss this deployment.
    agent.require_unarchived()
    return choice.model_copy(update={"version": choice.version or agent.version})

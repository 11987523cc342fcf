"""Deployments and their runs as they are kept."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import ClassVar

from corral.domain import clock
from corral.domain.cron import Cron
from corral.domain.resources.common import Record
from corral.features.deployments.models import Deployment, DeploymentCreate, PausedReason, Run, Schedule, Status

UPCOMING = 5


class Stored(Record):
    kind: ClassVar[str] = "deployment"

    plan: DeploymentCreate
    """With the agent's version filled in, and the repositories' tokens taken out."""
    paused_reason: PausedReason | None = None
    next_slot: int | None = None
    """The slot that its job is for. The transaction that fires a slot also moves this on, so none fires twice."""
    last_slot: int = 0
    last_run_at: datetime | None = None

    @property
    def parent_id(self) -> str:
        return self.plan.agent.id

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def metadata(self) -> dict[str, str]:
        return labels(self.plan.metadata, self.status)

    @property
    def status(self) -> Status:
        return "paused" if self.paused_reason else "active"

    @property
    def cron(self) -> Cron | None:
        schedule = self.plan.schedule
        return Cron(schedule.expression, schedule.timezone) if schedule else None

    def shown(self) -> Deployment:
        resources = [each.model_dump(mode="json", exclude={"authorization_token"}) for each in self.plan.resources]
        return Deployment(
            **dict(self.plan) | {"resources": resources, "schedule": self._schedule()},
            **self.model_dump(include=set(Record.model_fields)),
            status=self.status,
            paused_reason=self.paused_reason,
        )

    def _schedule(self) -> Schedule | None:
        if not (self.plan.schedule and self.cron):
            return None
        slots = islice(self.cron.slots_after(clock.now()), 0 if self.archived_at else UPCOMING)
        upcoming = [clock.to_datetime(slot) for slot in slots]
        return Schedule(**dict(self.plan.schedule), last_run_at=self.last_run_at, upcoming_runs_at=upcoming)


class StoredRun(Run, Record):
    kind: ClassVar[str] = "deployment_run"

    @property
    def parent_id(self) -> str:
        return self.deployment_id

    @property
    def metadata(self) -> dict[str, str]:
        """What lists filter by."""
        return {"trigger_type": self.trigger_context.type, "has_error": str(self.error is not None)}

    def shown(self) -> Run:
        return Run(**{name: getattr(self, name) for name in Run.model_fields})


def labels(metadata: Mapping[str, str], status: Status | None) -> dict[str, str]:
    """What lists filter by."""
    return {f"metadata.{key}": value for key, value in metadata.items()} | ({"status": status} if status else {})

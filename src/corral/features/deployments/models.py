"""Deployments and their runs, as clients write and read them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from corral.domain.events.inputs import DefineOutcomeParams, SystemMessageParams, UserMessageParams
from corral.domain.json import JsonObject
from corral.domain.resources.common import Description, Id, Metadata, MetadataPatch, Name
from corral.domain.resources.multiagent import BARE_ID, AgentReference
from corral.domain.resources.orders import Order
from corral.domain.resources.session_resources import ResourceParams
from corral.domain.resources.sessions import AsyncTools, Budget
from corral.domain.wire import Wire

Status = Literal["active", "paused"]
Overlap = Literal["allow", "skip"]
TriggerType = Literal["schedule", "manual"]
LastingErrorType = Literal[
    "agent_archived_error",
    "environment_archived_error",
    "environment_not_found_error",
    "vault_archived_error",
    "vault_not_found_error",
    "file_not_found_error",
    "memory_store_archived_error",
    "skill_not_found_error",
    "session_resource_not_found_error",
]


def _is_unset(value: object) -> bool:
    return value is None


_Agent = Annotated[AgentReference, BARE_ID]
_InitialEvent = Annotated[UserMessageParams | DefineOutcomeParams | SystemMessageParams, Field(discriminator="type")]
InitialEvents = Annotated[list[_InitialEvent], Field(max_length=50)]
_Resources = Annotated[list[ResourceParams], Field(max_length=500)]
_VaultIds = Annotated[list[Id], Field(max_length=50)]


class ScheduleParams(Wire):
    type: Literal["cron"]
    expression: str
    timezone: str


class Schedule(ScheduleParams):
    last_run_at: datetime | None
    upcoming_runs_at: list[datetime]


class DeploymentCreate(Wire):
    name: Name
    description: Description | None = None
    metadata: Metadata = Field(default_factory=dict)
    schedule: ScheduleParams | None = None
    agent: _Agent
    environment_id: Id
    initial_events: InitialEvents = Field(default_factory=list)
    resources: _Resources = Field(default_factory=list)
    vault_ids: _VaultIds = Field(default_factory=list)
    budget: Budget | None = None
    async_tools: AsyncTools = AsyncTools()
    order: Order | None = None
    """Takes the place of `initial_events`."""
    directory_id: Id | None = None
    model: Name | None = None
    """In place of the agent's own."""
    overlap: Overlap | None = None
    """What to do while the last run is going. Unset, only a deployment with an order skips."""


class DeploymentUpdate(Wire):
    name: Name | None = None
    description: Description | None = None
    metadata: MetadataPatch | None = None
    schedule: ScheduleParams | None = None
    agent: _Agent | None = None
    environment_id: Id | None = None
    initial_events: InitialEvents | None = None
    resources: _Resources | None = None
    vault_ids: _VaultIds | None = None
    budget: Budget | None = None
    async_tools: AsyncTools | None = None
    order: Order | None = None
    directory_id: Id | None = None
    model: Name | None = None
    overlap: Overlap | None = None


class PausedByRequest(Wire):
    type: Literal["manual"] = "manual"


class LastingError(Wire):
    type: LastingErrorType


class PausedByError(Wire):
    type: Literal["error"] = "error"
    error: LastingError


PausedReason = Annotated[PausedByRequest | PausedByError, Field(discriminator="type")]


class Deployment(Wire):
    type: Literal["deployment"] = "deployment"
    id: str
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None
    name: str
    description: str | None
    metadata: dict[str, str]
    status: Status
    paused_reason: PausedReason | None
    schedule: Schedule | None
    agent: AgentReference
    environment_id: str
    initial_events: InitialEvents
    resources: list[JsonObject]
    """As they were given, without tokens."""
    vault_ids: list[str]
    async_tools: AsyncTools
    budget: Budget | None = Field(exclude_if=_is_unset)
    order: Order | None = Field(exclude_if=_is_unset)
    directory_id: str | None = Field(exclude_if=_is_unset)
    model: str | None = Field(exclude_if=_is_unset)
    overlap: Overlap | None = Field(exclude_if=_is_unset)


class Manual(Wire):
    type: Literal["manual"] = "manual"


class Scheduled(Wire):
    type: Literal["schedule"] = "schedule"
    scheduled_at: datetime


class RunError(Wire):
    type: LastingErrorType | Literal["session_creation_rejected_error", "session_rate_limited_error"]
    message: str


class Run(Wire):
    """It records only whether a session was started. What came of that is in the session."""

    type: Literal["deployment_run"] = "deployment_run"
    id: str
    created_at: datetime
    deployment_id: str
    agent: AgentReference
    trigger_context: Annotated[Manual | Scheduled, Field(discriminator="type")]
    session_id: str | None = None
    error: RunError | None = None

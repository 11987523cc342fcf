"""Changes in the status of threads and sessions."""

from typing import Annotated, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from corral.domain.events.base import Event
from corral.domain.json import JsonObject
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.sessions import PAUSES, Budget, Refusal, StopReason, Usage
from corral.domain.wire import Wire

ErrorType = Literal[
    "unknown_error",
    "model_overloaded_error",
    "model_rate_limited_error",
    "model_request_failed_error",
    "billing_error",
    "compaction_limit_reached_error",
    "tool_use_limit_reached_error",
]


class RetryStatus(Wire):
    type: Literal["retrying", "exhausted", "terminal"]


class Problem(Wire):
    type: ErrorType
    message: str
    retry_status: RetryStatus


class CredentialProblem(Wire):
    type: Literal["credential_host_unreachable_error"] = "credential_host_unreachable_error"
    credential_id: str
    vault_id: str
    message: str
    retry_status: RetryStatus


class McpProblem(Wire):
    type: Literal["mcp_connection_failed_error", "mcp_authentication_failed_error"]
    mcp_server_name: str
    message: str
    retry_status: RetryStatus


RepositoryErrorType = Literal[
    "repository_authentication_error",
    "repository_forbidden_error",
    "repository_not_found_error",
    "repository_checkout_error",
    "repository_clone_error",
]


class RepositoryProblem(Wire):
    type: RepositoryErrorType
    repository_url: str
    message: str
    retry_status: RetryStatus


class MediaProblem(Wire):
    type: Literal["media_download_failed_error"] = "media_download_failed_error"
    event_id: str
    content_index: int
    message: str
    retry_status: RetryStatus


AnyProblem = Annotated[
    Problem | CredentialProblem | McpProblem | RepositoryProblem | MediaProblem, Field(discriminator="type")
]


class Consequence(Wire):
    ends_turn: bool


class SessionError(Event):
    type: Literal["session.error"] = "session.error"
    error: AnyProblem
    private: Consequence = Field(default=Consequence(ends_turn=False), exclude=True)


class GateChecked(Event):
    type: Literal["corral.gate_checked"] = "corral.gate_checked"
    gate: str


class ThreadStatus(Event):
    session_thread_id: str
    agent_name: str


class ThreadRunning(ThreadStatus):
    type: Literal["session.thread_status_running"] = "session.thread_status_running"


class Pause(Wire):
    seconds: float


class ThreadRescheduled(ThreadStatus):
    type: Literal["session.thread_status_rescheduled"] = "session.thread_status_rescheduled"
    private: Pause = Field(exclude=True)


class Rest(Wire):
    delegated: bool
    """The thread waits for its children. The API has no stop reason for that."""


class ThreadIdle(ThreadStatus):
    type: Literal["session.thread_status_idle"] = "session.thread_status_idle"
    stop_reason: StopReason
    stop_details: Refusal | None = None
    private: Rest | None = Field(default=None, exclude=True)

    @property
    def ends_turn(self) -> bool:
        return self.stop_reason.type not in PAUSES and not self.private


class ThreadTerminated(ThreadStatus):
    type: Literal["session.thread_status_terminated"] = "session.thread_status_terminated"


class SessionRunning(Event):
    type: Literal["session.status_running"] = "session.status_running"


class SessionRescheduled(Event):
    type: Literal["session.status_rescheduled"] = "session.status_rescheduled"


class SessionIdle(Event):
    type: Literal["session.status_idle"] = "session.status_idle"
    stop_reason: StopReason
    stop_details: Refusal | None = None


class SessionUsage(Event):
    type: Literal["session.usage"] = "session.usage"
    usage: Usage
    budget: Budget | None = None


class SessionUpdated(Event):
    """Has only the fields that changed."""

    type: Literal["session.updated"] = "session.updated"
    title: str | None = None
    metadata: dict[str, str] | None = None
    agent: SessionAgent | None = None
    budget: Budget | None = None

    @model_serializer(mode="wrap")
    def _only_changes(self, dump: SerializerFunctionWrapHandler) -> JsonObject:
        kept = self.model_fields_set | Event.model_fields.keys()
        return {name: value for name, value in dump(self).items() if name in kept}


class SessionTerminated(Event):
    type: Literal["session.status_terminated"] = "session.status_terminated"


class SessionGone(Event):
    type: Literal["session.deleted"] = "session.deleted"

"""Sessions and their threads."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from corral.domain.json import JsonObject
from corral.domain.resources.agents import AgentSnapshot, InlineAgent, SessionAgent
from corral.domain.resources.multiagent import Advisor
from corral.domain.resources.outcomes import OutcomeEvaluation
from corral.domain.resources.session_resources import Resource
from corral.domain.wire import Wire

Status = Literal["idle", "running", "rescheduling", "terminated"]
Title = Annotated[str, StringConstraints(max_length=1024)]


class Stopped(Wire):
    type: Literal["end_turn", "retries_exhausted", "refusal", "budget_reached"]


class RequiresAction(Wire):
    type: Literal["requires_action"] = "requires_action"
    event_ids: list[str]


StopReason = Annotated[Stopped | RequiresAction, Field(discriminator="type")]

PAUSES = ("requires_action", "budget_reached")
"""The stop reasons of a turn that is not over. The first outranks the second."""

RefusalCategory = Literal["cyber", "bio", "frontier_llm", "reasoning_extraction", "general_harms", "cryptanalysis"]


class Refusal(Wire):
    type: Literal["refusal"] = "refusal"
    category: RefusalCategory | None = None
    explanation: str | None = None


class Money(Wire):
    amount: Annotated[str, StringConstraints(pattern=r"^\d{1,15}$")]
    """Whole cents."""
    currency: Literal["USD"] = "USD"


class Budget(Wire):
    type: Literal["limit"]
    max_list_cost: Money

    @property
    def cents(self) -> int:
        return int(self.max_list_cost.amount)


class AsyncTools(Wire):
    type: Literal["enabled", "disabled"] = "disabled"


class CacheCreation(Wire):
    ephemeral_5m_input_tokens: int
    ephemeral_1h_input_tokens: int = 0


class ServerToolUse(Wire):
    web_fetch_requests: int = 0
    web_search_requests: int = 0


class Usage(Wire):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation: CacheCreation
    active_seconds: float
    list_cost: Money
    server_tool_use: ServerToolUse = ServerToolUse()


class Stats(Wire):
    active_seconds: float
    duration_seconds: float


class ThreadStats(Stats):
    startup_seconds: float = 0
    """A thread waits for nothing before it starts: its sandbox comes later, when a call needs it."""


class Notes(Wire):
    """What `?include=corral` adds to a session or a thread."""

    cost_usd: float
    stop_reason: StopReason | None


class SessionNotes(Notes):
    started_by: str | None


class SessionSetup(Wire):
    """The part of a session that its owner chooses."""

    agent: SessionAgent
    environment_id: str
    title: str | None = None
    metadata: dict[str, str]
    vault_ids: list[str] = Field(default_factory=list)
    budget: Budget | None = None
    async_tools: AsyncTools = AsyncTools()
    deployment_id: str | None = None
    work_order_id: str | None = Field(default=None, exclude_if=lambda order_id: order_id is None)
    hands: dict[str, str] = Field(default_factory=dict, exclude_if=lambda hands: not hands)

    @property
    def environments(self) -> list[str]:
        """The ids of its own and of its hands'."""
        return [self.environment_id, *self.hands.values()]


class Session(SessionSetup):
    type: Literal["session"] = "session"
    id: str
    status: Status
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None
    stats: Stats
    usage: Usage
    resources: list[Resource] = Field(default_factory=list)
    outcome_evaluations: list[OutcomeEvaluation] = Field(default_factory=list)
    corral: SessionNotes | None = Field(default=None, exclude_if=lambda notes: notes is None)


class SessionDeleted(Wire):
    type: Literal["session_deleted"] = "session_deleted"
    id: str


class Assignment(Wire):
    """What a child thread was started for."""

    agent: Annotated[AgentSnapshot | InlineAgent, Field(discriminator="type")]
    role: Literal["member", "advisor", "grader"] = "member"
    brief: JsonObject = Field(default_factory=dict)
    """For the feature that started it."""

    @property
    def blocks(self) -> bool:
        """Its parent does nothing until it is done, and it ends with its one turn."""
        return self.role != "member"

    @property
    def shown(self) -> bool:
        """Whether stock clients learn of the thread."""
        return self.role != "grader"


class ThreadNotes(Notes):
    role: str


class Thread(Wire):
    type: Literal["session_thread"] = "session_thread"
    id: str
    session_id: str
    parent_thread_id: str | None
    workflow_run_id: str | None = None
    agent: Annotated[AgentSnapshot | InlineAgent | Advisor, Field(discriminator="type")]
    status: Status
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None
    stats: ThreadStats | None
    usage: Usage | None
    corral: ThreadNotes | None = Field(default=None, exclude_if=lambda notes: notes is None)

"""Dreams as the API has them, with Corral's additions: new sessions as an input, diffs and schedules."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from corral.domain.lenience import Shorthand
from corral.domain.resources.common import Id, Name, Record
from corral.domain.wire import Wire

MOST_SESSIONS = 100

Status = Literal["pending", "running", "completed", "failed", "canceled"]
Reach = Literal["memory_store", "workspace"]
"""The sessions that had the store mounted, or all."""
Instructions = Annotated[str, StringConstraints(min_length=1, max_length=4096)]


class StoreRef(Wire):
    type: Literal["memory_store"] = "memory_store"
    memory_store_id: Id


class Sessions(Wire):
    type: Literal["sessions"] = "sessions"
    session_ids: Annotated[list[Id], Field(min_length=1, max_length=MOST_SESSIONS)]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.session_ids)) < len(self.session_ids):
            raise ValueError("session_ids must have no duplicates")
        return self


class NewSessions(Wire):
    """Corral's own input: the sessions that have changed since such a dream of this store last completed."""

    type: Literal["new_sessions"] = "new_sessions"
    scope: Reach = "memory_store"


class DreamModel(Wire):
    id: Name
    speed: Literal["standard"] | None = None


class CreateNew(Wire):
    type: Literal["create_new"] = "create_new"


class UpdateExisting(Wire):
    type: Literal["update_existing"] = "update_existing"
    memory_store_id: Id


OutputBehavior = Annotated[CreateNew | UpdateExisting, Field(discriminator="type")]


class Manner(Wire):
    """How a dream goes about its work."""

    model: Annotated[DreamModel, Shorthand("id")] | None = Field(None, description="Default: the dreamer role's.")
    instructions: Instructions | None = None
    output_behavior: OutputBehavior = CreateNew()


class DreamCreate(Manner):
    inputs: list[Annotated[StoreRef | Sessions | NewSessions, Field(discriminator="type")]]

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if sorted(isinstance(each, StoreRef) for each in self.inputs) != [False, True]:
            raise ValueError("inputs must have exactly one memory_store entry and exactly one sessions entry")
        return self


class DreamUsage(Wire):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class DreamError(Wire):
    type: str
    message: str


class Dream(Wire):
    type: Literal["dream"] = "dream"
    id: str
    status: Status = "pending"
    inputs: list[Annotated[StoreRef | Sessions, Field(discriminator="type")]]
    model: DreamModel
    instructions: str | None
    output_behavior: OutputBehavior
    outputs: list[StoreRef] = Field(default_factory=list)
    session_id: str | None = None
    usage: DreamUsage = DreamUsage()
    error: DreamError | None = None
    created_at: datetime
    ended_at: datetime | None = None
    archived_at: datetime | None = None


class Bookmark(Wire):
    """The last change to a session that a dream covers."""

    scope: Reach
    at: int
    session_id: str


class StoredDream(Dream, Record):
    kind: ClassVar[str] = "dream"

    bookmark: Bookmark | None = None
    stopped: bool = False
    """Its session has ended too, which after a cancel takes a moment."""
    applied: bool = False

    @property
    def name(self) -> str:
        """What lists can filter by."""
        return self.status

    @property
    def store_id(self) -> str:
        return next(each.memory_store_id for each in self.inputs if isinstance(each, StoreRef))

    @property
    def session_ids(self) -> list[str]:
        return next(each.session_ids for each in self.inputs if isinstance(each, Sessions))

    @property
    def in_place(self) -> bool:
        return isinstance(self.output_behavior, UpdateExisting)

    @property
    def is_live(self) -> bool:
        return self.status in ("pending", "running")


class Citation(Wire):
    event_id: str
    session_id: str
    text: str


class Change(Wire):
    path: str
    change: Literal["added", "modified", "removed"]
    patch: str | None = Field(description="A unified diff. Null if one of its sides was redacted.")
    citations: list[Citation] = Field(description="The events that the new lines cite, among the dream's sessions.")


class Diff(Wire):
    data: list[Change]
    report: str | None = Field(description="The model's last message.")


class Applied(Wire):
    memory_store_id: str
    paths: list[str] = Field(description="The memories that this changed.")


class Timing(Wire):
    type: Literal["cron"] = "cron"
    expression: str
    timezone: str = "UTC"


class ScheduleCreate(Manner):
    memory_store_id: Id
    schedule: Timing
    scope: Reach = "memory_store"


class DreamSchedule(ScheduleCreate, Record):
    kind: ClassVar[str] = "dream_schedule"

    type: Literal["dream_schedule"] = "dream_schedule"
    next_run_at: datetime | None = None
    last_dream_id: str | None = None
    skipped: str | None = Field(None, description="Why the last slot started no dream.")


class ScheduleDeleted(Wire):
    type: Literal["dream_schedule_deleted"] = "dream_schedule_deleted"
    id: str

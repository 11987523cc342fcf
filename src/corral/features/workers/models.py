"""The queue's records, and its shapes on the wire."""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from corral.domain.resources.common import MetadataPatch, Name, Record
from corral.domain.wire import Wire

State = Literal["queued", "starting", "active", "stopping", "stopped"]

HELD = "held"


class _OfEnvironment(Record):
    environment_id: str

    @property
    def key(self) -> str:
        return key_of(self.environment_id, self.id)

    @property
    def parent_id(self) -> str:
        return self.environment_id


def key_of(environment_id: str, id: str) -> str:
    return f"{id}@{environment_id}"


class _Progress(Wire):
    state: State = "queued"
    metadata: dict[str, str] = Field(default_factory=dict)
    acknowledged_at: datetime | None = None
    started_at: datetime | None = None
    latest_heartbeat_at: str | None = None
    """Text, since workers have to repeat it exactly."""
    stop_requested_at: datetime | None = None
    stopped_at: datetime | None = None


class Work(_OfEnvironment, _Progress):
    """A session's need of a worker in one environment. It has the session's id, and is queued again and again."""

    kind: ClassVar[str] = "work"

    token_digest: str | None = None
    key_id: str | None = None
    """The environment key to which the token was given."""
    ttl_seconds: int = 0
    expires_at: int = 0
    """When its lease runs out or, once it has stopped, its token."""
    shown_seq: int = 0
    """Its worker has been shown the log up to here, and so may have started any call allowed by then."""
    answered_seq: int = 0
    """No call up to here is open."""
    withheld: list[str] = Field(default_factory=list)
    """Calls whose results were not logged yet when the last worker left. The next one must not see them."""
    fruitless_stops: int = 0
    """How many workers in a row have stopped it without reading the calls that were waiting."""

    @property
    def is_held(self) -> bool:
        return self.state in ("starting", "active", "stopping")

    @property
    def name(self) -> str | None:
        """What the records table can filter by."""
        return HELD if self.is_held else None

    def shown(self, secret: str | None = None) -> "WorkShown":
        return WorkShown(
            **{name: getattr(self, name) for name in ("id", "environment_id", "created_at", *_Progress.model_fields)},
            data=SessionWork(id=self.id),
            secret=secret,
        )


class Ticket(_OfEnvironment):
    """A place in the queue. It exists only while its work is queued, so a poll never walks over finished work."""

    kind: ClassVar[str] = "work_ticket"

    polled_at: int | None = None


class Poller(_OfEnvironment):
    """A worker that has asked for work lately."""

    kind: ClassVar[str] = "work_poller"


class EnvironmentKey(_OfEnvironment):
    kind: ClassVar[str] = "environment_key"

    name: str | None
    digest: str

    def shown(self, key: str | None = None) -> "KeyShown":
        return KeyShown(
            id=self.id, environment_id=self.environment_id, name=self.name, created_at=self.created_at, key=key
        )


class SessionWork(Wire):
    type: Literal["session"] = "session"
    id: str


class WorkShown(_Progress):
    type: Literal["work"] = "work"
    id: str
    environment_id: str
    created_at: datetime
    data: SessionWork
    secret: str | None


class WorkUpdate(Wire):
    metadata: MetadataPatch | None = None


class StopParams(Wire):
    force: bool = False


class LeaseState(Wire):
    last_heartbeat: str | None
    lease_extended: bool
    state: State
    ttl_seconds: int


class Heartbeat(LeaseState):
    type: Literal["work_heartbeat"] = "work_heartbeat"
    last_heartbeat: str


class QueueStats(Wire):
    type: Literal["work_queue_stats"] = "work_queue_stats"
    depth: int
    pending: int
    oldest_queued_at: datetime | None
    workers_polling: int


class KeyCreate(Wire):
    name: Name | None = None


class KeyShown(Wire):
    type: Literal["environment_key"] = "environment_key"
    id: str
    environment_id: str
    name: str | None
    created_at: datetime
    key: str | None = Field(exclude_if=lambda key: key is None)
    """Only in the reply that makes it."""


class KeyDeleted(Wire):
    type: Literal["environment_key_deleted"] = "environment_key_deleted"
    id: str

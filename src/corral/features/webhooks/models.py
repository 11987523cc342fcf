"""Endpoints, and the deliveries to them."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints

from corral.domain.resources.common import Description, Metadata, MetadataPatch, Record
from corral.domain.wire import Wire
from corral.features.webhooks import catalogue

DAY_SECONDS = 24 * 60 * 60

Status = Literal["enabled", "disabled"]
DeliveryStatus = Literal["pending", "delivered", "failed"]


def _url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("https", "http") or not parts.hostname or parts.port == 0:
        raise ValueError("must have the form https://HOST/PATH")
    if " " in url or not url.isprintable():
        raise ValueError("must have no spaces or control characters")
    if "@" in parts.netloc:
        raise ValueError("must hold no credentials: the signature shows who is calling")
    return url


_Url = Annotated[str, StringConstraints(max_length=2048), AfterValidator(_url)]
_Pattern = Annotated[str, StringConstraints(max_length=100), AfterValidator(catalogue.check)]
_Patterns = Annotated[list[_Pattern], Field(min_length=1, max_length=100)]


class EndpointCreate(Wire):
    url: _Url
    events: _Patterns
    description: Description | None = None
    metadata: Metadata = Field(default_factory=dict)


class EndpointUpdate(Wire):
    url: _Url | None = None
    events: _Patterns | None = None
    description: Description | None = None
    metadata: MetadataPatch | None = None
    status: Status | None = None


class Rotation(Wire):
    overlap_seconds: Annotated[int, Field(ge=0, le=7 * DAY_SECONDS)] = DAY_SECONDS
    """For how long deliveries are signed with the old secret as well."""


class Endpoint(Record):
    kind: ClassVar[str] = "webhook_endpoint"

    type: Literal["webhook_endpoint"] = "webhook_endpoint"
    url: str
    events: list[str]
    description: str | None
    metadata: dict[str, str]
    status: Status = "enabled"
    disabled_reason: str | None = None
    failures: int = 0
    """The deliveries that were given up since the last that arrived."""
    failing_since: datetime | None = None

    def wants(self, name: str) -> bool:
        return self.status == "enabled" and any(catalogue.matches(pattern, name) for pattern in self.events)


class EndpointWithSecret(Endpoint):
    secret: str


class EndpointDeleted(Wire):
    type: Literal["webhook_endpoint_deleted"] = "webhook_endpoint_deleted"
    id: str


class Payload(Wire):
    type: Literal["event"] = "event"
    id: str
    created_at: datetime
    data: dict[str, str]


class Attempt(Wire):
    at: datetime
    status_code: int | None = None
    error: str | None = None


class Delivery(Record):
    kind: ClassVar[str] = "webhook_delivery"

    type: Literal["webhook_delivery"] = "webhook_delivery"
    endpoint_id: str
    event: Payload
    status: DeliveryStatus = "pending"
    attempts: list[Attempt] = Field(default_factory=list)
    next_attempt_at: datetime | None = None

    @property
    def parent_id(self) -> str:
        return self.endpoint_id

    @property
    def metadata(self) -> dict[str, str]:
        """What lists filter by."""
        return {"status": self.status, "event_type": self.event.data["type"]}

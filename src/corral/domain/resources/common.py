"""What most resources have in common."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, ClassVar, Generic, Self, TypeVar

from pydantic import Field, StringConstraints

from corral.domain import clock
from corral.domain.errors import Invalid
from corral.domain.wire import Wire

MAX_METADATA_KEYS = 16

Id = Annotated[str, StringConstraints(max_length=128, pattern=r"^[^\x00]*$")]
"""An id from a client. It reaches the database as text, and PostgreSQL refuses NUL there."""
Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]
Description = Annotated[str, StringConstraints(max_length=2048)]
Version = Annotated[int, Field(ge=1, lt=2**31)]

_Key = Annotated[str, StringConstraints(min_length=1, max_length=64)]
_Value = Annotated[str, StringConstraints(max_length=512)]
Metadata = Annotated[dict[_Key, _Value], Field(max_length=MAX_METADATA_KEYS)]
MetadataPatch = dict[_Key, _Value | None]

T = TypeVar("T")


class Record(Wire):
    """A plain resource: one that is stored whole, in the `records` table."""

    kind: ClassVar[str]

    id: str
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None = None

    def touched(self, **changes: object) -> Self:
        """A copy with these changes, updated now."""
        return self.model_copy(update=changes | {"updated_at": clock.utcnow()})

    @property
    def key(self) -> str:
        return self.id

    @property
    def parent_id(self) -> str:
        """The record under which this one is listed, if any."""
        return ""

    @property
    def listed_at(self) -> datetime:
        return self.created_at

    def require_unarchived(self, consequence: str = "no new session can use it") -> Self:
        if self.archived_at:
            raise Invalid(f"{self.id} is archived, so {consequence}.")
        return self


class Page(Wire, Generic[T]):
    data: list[T]
    next_page: str | None = None


class TwoWayPage(Page[T], Generic[T]):
    prev_page: str | None = None


def patched(metadata: Mapping[str, str], patch: Mapping[str, str | None] | None) -> dict[str, str]:
    """A string sets its key, and null removes it."""
    result = {key: value for key, value in {**metadata, **(patch or {})}.items() if value is not None}
    if len(result) > MAX_METADATA_KEYS:
        raise Invalid(f"metadata: at most {MAX_METADATA_KEYS} keys are allowed, and this would make {len(result)}")
    return result

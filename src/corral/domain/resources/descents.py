"""Which session a fork or a handoff came from."""

from typing import ClassVar, Literal, Self

from corral.domain import clock
from corral.domain.resources.common import Record

How = Literal["fork", "handoff"]


class Descent(Record):
    """`id` is the new session's. It outlasts both sessions, so that deleting one does not part their relatives."""

    kind: ClassVar[str] = "descent"

    from_session_id: str
    how: How
    before_event_id: str | None

    @classmethod
    def of(cls, session_id: str, how: How, from_session_id: str, before_event_id: str | None) -> Self:
        now = clock.utcnow()
        return cls(
            id=session_id,
            created_at=now,
            updated_at=now,
            from_session_id=from_session_id,
            how=how,
            before_event_id=before_event_id,
        )

    @property
    def parent_id(self) -> str:
        return self.from_session_id

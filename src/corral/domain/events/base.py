"""What every event has."""

from datetime import datetime

from pydantic import ConfigDict, Field

from corral.domain.ids import new_event_id
from corral.domain.wire import Wire

EXTENSION_PREFIX = "corral."


class Event(Wire):
    """A subclass may add a field named `private`, excluded from dumps. It is stored apart, and clients never get it."""

    id: str = Field(default_factory=new_event_id)
    type: str
    processed_at: datetime | None = None

    @property
    def refers_to(self) -> str | None:
        """The call that this event answers."""
        return None


class Opaque(Event):
    """An event of a kind that the core does not know, such as a feature's own."""

    model_config = ConfigDict(extra="allow")

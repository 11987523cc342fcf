"""Notes that last: a guide, a skill in use, an order's source. Each has a key, and its newest version stays in view."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from corral.context.units import Note, Unit
from corral.domain.events import Event
from corral.domain.events.context import Appended
from corral.domain.json import dumps


@dataclass(frozen=True, slots=True)
class Version:
    event_id: str
    digest: str


@dataclass(slots=True)
class Lasting:
    versions: dict[str, Version] = field(default_factory=dict)
    """By key. One that had to give way is still here, or it would be added again, only to give way again."""

    def __contains__(self, key: str) -> bool:
        return key in self.versions

    def enter(self, event: Appended) -> None:
        if event.key:
            self.versions[event.key] = Version(event.id, _digest(event))

    def news(self, events: Iterable[Event]) -> list[Event]:
        """Leaves out the notes that the thread has already."""
        newest = {(isinstance(event, Appended) and event.key) or event.id: event for event in events}
        return [event for event in newest.values() if not self._has(event)]

    def is_current(self, unit: Unit) -> bool:
        return isinstance(unit, Note) and unit.key in self.versions and self.versions[unit.key].event_id == unit.id

    def is_replaced(self, unit: Unit) -> bool:
        return isinstance(unit, Note) and unit.key is not None and not self.is_current(unit)

    def _has(self, event: Event) -> bool:
        if not (isinstance(event, Appended) and event.key):
            return False
        return event.key in self.versions and self.versions[event.key].digest == _digest(event)


def _digest(event: Appended) -> str:
    return hashlib.blake2b(dumps([event.text, event.repeats]), digest_size=8).hexdigest()

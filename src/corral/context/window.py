"""The units that are in view, with their messages and size kept ready for the next request."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from corral.context import tokens
from corral.context.units import Note, NoteKind, Step, Unit
from corral.domain.messages import Message

MOST_OMISSIONS = 100


@dataclass(frozen=True, slots=True)
class Omission:
    """Units that left the view together."""

    first_event_id: str
    last_event_id: str
    units: int
    tokens: int
    reason: str
    decided_by: str


@dataclass
class Window:
    units: list[Unit] = field(default_factory=list)
    hidden: dict[str, list[str]] = field(default_factory=dict)
    """The events that each exclusion or correction takes out of view."""
    omissions: list[Omission] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.redraw()

    def add(self, unit: Unit) -> None:
        self.units.append(unit)
        self._draw(unit)

    def drop(self, goes: Callable[[Unit], bool], reason: str, decided_by: str) -> list[Unit]:
        if gone := [unit for unit in self.units if goes(unit)]:
            omission = Omission(gone[0].id, gone[-1].id, len(gone), self.size_of(gone), reason, decided_by)
            self.omissions = [*self.omissions, omission][-MOST_OMISSIONS:]
            self.units = [unit for unit in self.units if not goes(unit)]
            self.redraw()
        return gone

    def redraw(self) -> None:
        """Follows any change but an addition. These are the only points at which the prefix changes."""
        self.hidden_ids = {event_id for event_ids in self.hidden.values() for event_id in event_ids}
        self.messages: list[Message] = []
        self.sizes: dict[str, int] = {}
        self.size = 0
        self.largest_message = 0
        for unit in self.units:
            self._draw(unit)

    def size_of(self, units: Iterable[Unit]) -> int:
        return sum(self.sizes[unit.id] for unit in units)

    def steps(self) -> list[Step]:
        return [unit for unit in self.units if isinstance(unit, Step)]

    def notes(self, *kinds: NoteKind) -> list[Note]:
        return [unit for unit in self.units if isinstance(unit, Note) and unit.kind in kinds]

    def _draw(self, unit: Unit) -> None:
        messages = unit.messages(self.hidden_ids)
        self.messages += messages
        self.sizes[unit.id] = size = tokens.of_messages(messages)
        self.size += size
        if isinstance(unit, Note) and unit.kind == "message":
            self.largest_message = max(self.largest_message, size)

"""The units that are in view, with their messages and size kept ready for the next request."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice, takewhile

from corral.context import tokens
from corral.context.units import Exchange, Note, NoteKind, Step, Unit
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
    weights: dict[str, int] = field(default_factory=dict)
    """By digest, how much more than our guess a document has turned out to take."""

    def __post_init__(self) -> None:
        self.redraw()

    def add(self, unit: Unit) -> None:
        self.units.append(unit)
        self._draw(unit)

    def introduce(self, note: Note) -> None:
        """Before the first step there is no cached prefix to keep, so the note can go ahead of the task."""
        if self.steps() or self.notes("summary"):
            self.add(note)
        else:
            self.units.insert(sum(1 for _ in takewhile(lambda unit: getattr(unit, "key", None), self.units)), note)
            self.redraw()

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
        self.unweighed: set[str] = set()
        self.whole_results: set[str] = set()
        for unit in self.units:
            self._draw(unit)

    def weigh(self, unexplained: int) -> None:
        """Puts what a provider counted beyond our estimate down to the documents that it saw for the first time."""
        if self.unweighed:
            self.weights |= dict.fromkeys(self.unweighed, max(0, unexplained) // len(self.unweighed))
            self.redraw()

    def size_of(self, units: Iterable[Unit]) -> int:
        return sum(self.sizes[unit.id] for unit in units)

    def steps(self) -> list[Step]:
        return [unit for unit in self.units if isinstance(unit, Step)]

    def last_exchanges(self, steps: int = 1) -> list[Exchange]:
        newest = islice((unit for unit in reversed(self.units) if isinstance(unit, Step)), steps)
        return [exchange for step in newest for exchange in step.exchanges]

    def notes(self, *kinds: NoteKind) -> list[Note]:
        return [unit for unit in self.units if isinstance(unit, Note) and unit.kind in kinds]

    def _draw(self, unit: Unit) -> None:
        messages = unit.messages(self.hidden_ids)
        if isinstance(unit, Step):
            self.whole_results.update(each.result_id for each in unit.exchanges if each.form == "whole")
        elif not self.whole_results.isdisjoint(unit.repeats):
            messages = ()
        self.messages += messages
        documents = list(tokens.documents_in(messages))
        self.unweighed.update(digest for digest in documents if digest not in self.weights)
        self.sizes[unit.id] = size = tokens.of_messages(messages) + sum(self.weights.get(each, 0) for each in documents)
        self.size += size
        if isinstance(unit, Note) and unit.kind == "message":
            self.largest_message = max(self.largest_message, size)

"""Which names a recorded call needed, and whether its request had them."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass

from corral.context.units import content_of, text_of
from corral.domain.events import Event
from corral.domain.events.calls import Result, Use
from corral.domain.events.context import HandedOff, Pinned
from corral.domain.events.inputs import SystemMessage, UserMessage
from corral.domain.events.model import AgentMessage, ContextConfigured, Notice
from corral.replay.names import EVENT_ID_PREFIX, names_in, strings_in


@dataclass(slots=True)
class Tally:
    needed: int = 0
    in_view: int = 0
    one_recall_away: int = 0
    """Not in view, but the view has the id of a result that holds it, or of that result's call."""


class Demand:
    """A call needs each of its names that first came up in a result. That depends on the recording alone."""

    def __init__(self) -> None:
        self.every_use, self.first_use = Tally(), Tally()
        """An earlier call that is in view shows a name too, so a first use is the harder test."""
        self._told: set[str] = set()
        self._sources: dict[str, list[str]] = defaultdict(list)
        self._used: set[str] = set()

    def learn(self, event: Event) -> None:
        for name in names_in(_text(event)):
            if isinstance(event, Result) and name not in self._told and not name.startswith(EVENT_ID_PREFIX):
                self._sources[name] += event.id, event.refers_to or event.id
            elif name not in self._sources:
                self._told.add(name)

    def score(self, reply: Iterable[Event], visible: Set[str]) -> None:
        called = "\n".join(_text(event) for event in reply if isinstance(event, Use))
        for name in filter(self._sources.__contains__, names_in(called)):
            for tally in [self.every_use] if name in self._used else [self.every_use, self.first_use]:
                tally.needed += 1
                tally.in_view += name in visible
                tally.one_recall_away += name not in visible and not visible.isdisjoint(self._sources[name])
            self._used.add(name)


def _text(event: Event) -> str:
    match event:
        case UserMessage() | SystemMessage() | AgentMessage() | Result():
            return text_of(content_of(event.content))
        case Notice() | Pinned() | HandedOff():
            return event.text
        case Use():
            return "\n".join(strings_in(event.input))
        case ContextConfigured():
            return event.setup.system
    return ""

"""A whole log by step numbers: which step an event is in, and where the log can be cut."""

from collections import defaultdict

from corral.cli.failure import Usage
from corral.cli.reading.transcript import Transcript
from corral.cli.sessions import Session
from corral.domain.json import JsonObject

_CONTENT = (".message", "tool_use", "tool_result")
_OPENERS = ("user.message", "span.model_request_start")
_DIRECTIVES = tuple(
    f"corral.{kind}"
    for kind in ("pinned", "excluded", "lifted", "cleared", "compaction_requested", "rewound", "forked")
)


class Timeline:
    """Its methods take what a person types: a step's number, or an event's id."""

    def __init__(self, session: Session) -> None:
        self.transcript = Transcript()
        self.step_of: dict[str, int] = {}
        self._session = session
        self._events: list[JsonObject] = []
        self._positions: dict[str, int] = {}
        self._contents: defaultdict[int, list[JsonObject]] = defaultdict(list)
        self._starts: dict[int, str] = {}
        self._cuts: list[int] = []
        opener = ""
        for position, event in enumerate(session.history()):
            if event["type"] in (*_OPENERS, *_DIRECTIVES) and not self.transcript.open_calls:
                self._cuts.append(position)
            self.transcript.add(event)
            self._events.append(event)
            self._positions[event["id"]] = position
            opener = event["id"] if event["type"] in _OPENERS else opener
            if event["type"].endswith(_CONTENT) and (step := self.transcript.step):
                self._starts.setdefault(step, opener)
                self._contents[step].append(event)
                self.step_of[event["id"]] = self.step_of[self._starts[step]] = step

    def events(self, place: str) -> list[JsonObject]:
        """A step's message, calls and results, in order, or else the one event."""
        if place in self._positions:
            return [self._events[self._positions[place]]]
        if _is_number(place) and int(place) in self._contents:
            return self._contents[int(place)]
        what = f"step {place}" if _is_number(place) else f"event {place[:80]!r}"
        known = f"Its last step is {self.transcript.step}" if self.transcript.step else "It has no steps yet"
        raise Usage(f"Session {self._session.handle} has no {what}. {known}: see `corral log {self._session.handle}`.")

    def before(self, place: str) -> str:
        """The event that a cut precedes, if it is to leave this out."""
        first = self.events(place)[0]["id"]
        return self._starts[int(place)] if _is_number(place) else first

    def after(self, place: str) -> str | None:
        """The event that a cut precedes, if it is to keep this and no later step or decision. None at the end."""
        last = self._positions[self.events(place)[-1]["id"]]
        return next((self._events[cut]["id"] for cut in self._cuts if cut > last), None)

    def message_before(self, place: str) -> int | None:
        earlier = self._events[: self._positions[self.events(place)[0]["id"]]]
        return next((self.step_of[event["id"]] for event in earlier[::-1] if event["type"] == "user.message"), None)


def end_of(session: Session, place: str) -> str:
    """The id of a step's last event. An event's id stands for itself, with no reading of the log."""
    return str(Timeline(session).events(place)[-1]["id"]) if _is_number(place) else place


def undone_steps(session: Session) -> set[int]:
    """Reads the whole log only if it has a rewind."""
    rewound = next(session.history(**{"types[]": "corral.rewound", "limit": 1}), None)
    return Timeline(session).transcript.lineage.undone() if rewound else set()


def _is_number(place: str) -> bool:
    return place.isdecimal() and len(place) < 10

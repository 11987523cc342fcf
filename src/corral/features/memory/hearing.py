"""How far a thread has heard of its stores. The log has the last word, so news is neither lost nor told twice."""

from dataclasses import dataclass, field, replace

from corral.domain import json
from corral.domain.events import Event
from corral.domain.events.base import Opaque
from corral.domain.scope import Scope
from corral.store import Tx, log, threads

_TYPE = "corral.memory_heard"


@dataclass(slots=True)
class Hearing:
    epoch: int
    start: int
    """Nothing from before the thread's history began is news to it."""
    marks: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each store, the stamps of the last change and the last note that it was told of."""
    event_id: str | None = None
    just_told: bool = False
    complaints: frozenset[str] = frozenset()
    """What the user has been told of files that are out of step."""

    def of(self, store_id: str) -> tuple[int, int]:
        return self.marks.get(store_id, (self.start, self.start))

    def event(self) -> Event:
        """To be logged with the news."""
        event = Opaque.model_validate({"type": _TYPE, "marks": dict(self.marks)})
        self.event_id = event.id
        return event


def recall(tx: Tx, scope: Scope, known: Hearing | None) -> Hearing:
    """`known` is from an earlier wake, whose last news may never have been logged."""
    session_id = scope.session_id
    if known and (not known.event_id or log.find(tx, session_id, known.event_id)):
        return replace(known, epoch=scope.epoch, just_told=False)
    thread = threads.get(tx, session_id, scope.thread_id)
    # A fork's history is older than its thread.
    first = [] if scope.parent_id else log.after(tx, session_id, 0, 1)
    hearing = Hearing(scope.epoch, (first[0].at if first else None) or thread.created_at)
    for entry in log.among(tx, session_id, range(thread.last_seq + 1), [_TYPE], 1, last=True, thread_id=thread.id):
        hearing.marks = {store_id: tuple(mark) for store_id, mark in json.loads(entry.body)["marks"].items()}
    return hearing

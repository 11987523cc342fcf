"""A session's conversation as it stands, for whoever learns from it afterwards."""

from collections.abc import Collection, Iterator

from corral.context import Transcript
from corral.domain.events import Event
from corral.domain.events.context import Excluded, Lifted, Pinned
from corral.domain.resources.agents import SessionAgent
from corral.search.contents import types_of
from corral.store import Tx, log, sessions, threads
from corral.store.lineage import stretches
from corral.store.sessions import SessionRow

_EVENTS_IN_A_READ = 100
_CORRECTIONS = types_of(Pinned, Excluded, Lifted)

DREAMER = "agent_drm_"
"""How the id of a dream's agent starts. It goes on as the dream's own does."""


class Past:
    """The primary thread's history, without what was rewound. It lasts as long as its transaction."""

    def __init__(self, tx: Tx, session_id: str) -> None:
        self.session: SessionRow = sessions.get(tx, session_id)
        self._tx = tx
        self._in_effect = stretches(
            threads.get(tx, session_id, self.session.primary_thread_id).rewinds, self.session.last_seq
        )
        corrected = Transcript()
        self._objectives: set[str] = set()
        for seq, event in list(self._walk(_CORRECTIONS, 0)):
            stood_for = isinstance(event, Pinned) and event.supersedes and log.find(tx, session_id, event.supersedes)
            if stood_for and stood_for.seq > seq:  # A work order pins its objective in place of the message to come.
                self._objectives.add(event.id)
            else:
                corrected.feed(event)
        self.pins, self.hidden = frozenset(corrected.pins), frozenset(corrected.window.hidden_ids)

    def holds(self, event: Event) -> bool:
        """False for what the user excluded or corrected, and for a pin that was lifted or superseded."""
        if isinstance(event, Pinned):
            return event.id in self.pins
        return event.id not in self.hidden and event.refers_to not in self.hidden

    def events(self, types: Collection[str], *, after: int = 0) -> Iterator[tuple[int, Event]]:
        """Those that hold, with their sequence numbers."""
        return ((seq, event) for seq, event in self.everything(types, after=after) if self.holds(event))

    def everything(self, types: Collection[str], *, after: int = 0) -> Iterator[tuple[int, Event]]:
        return ((seq, event) for seq, event in self._walk(types, after) if event.id not in self._objectives)

    def _walk(self, types: Collection[str], after: int) -> Iterator[tuple[int, Event]]:
        session = self.session
        for stretch in self._in_effect:
            seqs = range(max(stretch.start, after + 1), stretch.stop)
            while found := log.among(
                self._tx, session.id, seqs, types, _EVENTS_IN_A_READ, thread_id=session.primary_thread_id
            ):
                yield from ((entry.seq, entry.event()) for entry in found)
                seqs = range(found[-1].seq + 1, seqs.stop)


def is_dreamer(agent: SessionAgent) -> bool:
    """A dream's session only repeats others, so there is nothing to learn from it."""
    return agent.id.startswith(DREAMER)

"""Where each step of a thread starts. A step is a user's message, or one reply of the model with its calls."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import bindparam, select

from corral.domain.events.calls import Use
from corral.models.lru import Lru
from corral.search.contents import types_of
from corral.store import Store, Tx, sessions, threads
from corral.store.lineage import stretches
from corral.store.tables import events
from corral.store.threads import ThreadRow
from corral.store.tx import owned

KEPT_IN_MEMORY = 32

_MESSAGE, _REQUEST = "user.message", "span.model_request_start"
_LANDMARKS = (
    select(events.c.seq, events.c.type)
    .where(owned(events, "session_id", "thread_id"), events.c.seq > bindparam("after"))
    .where(events.c.type.in_([_MESSAGE, _REQUEST, "agent.message", *sorted(types_of(Use))]))
    .order_by(events.c.seq)
)


@dataclass(slots=True)
class Numbering:
    """It only ever grows, because the log does."""

    starts: list[int] = field(default_factory=lambda: [1])
    """By step, the sequence number of its first event. Step 0 is whatever comes before the first."""
    seen: int = 0
    request: int | None = None
    """A request becomes a step only once it has a reply."""

    def extend(self, landmarks: Iterable[tuple[int, str]]) -> None:
        for seq, kind in landmarks:
            if seq <= self.seen:
                continue
            if kind == _REQUEST:
                self.request = seq
            elif kind == _MESSAGE:
                self.starts.append(seq)
                self.request = None
            elif self.request:
                self.starts.append(self.request)
                self.request = None
            self.seen = seq


@dataclass(frozen=True, slots=True)
class Outline:
    """A thread's steps at one moment."""

    session_id: str
    thread: ThreadRow
    last_seq: int
    starts: list[int]

    @property
    def total(self) -> int:
        return len(self.starts) - 1

    @property
    def in_effect(self) -> list[range]:
        return stretches(self.thread.rewinds, self.last_seq)

    def step_of(self, seq: int) -> int:
        return bisect_right(self.starts, seq) - 1

    def seqs_of(self, step: int) -> range:
        return range(self.starts[step], self.starts[step + 1] if step < self.total else self.last_seq + 1)


class Outlines:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = Lru[Numbering](KEPT_IN_MEMORY)

    async def of(self, workspace_id: str, session_id: str, thread_id: str | None = None) -> Outline:
        numbering = self._known.get((session_id, thread_id)) or Numbering()
        thread, last_seq, news = await self._store.read(
            workspace_id, partial(_since, session_id, thread_id, numbering.seen)
        )
        numbering.extend(news)
        self._known.put((session_id, thread_id), numbering)
        # Another request may have taken the numbering past this one's moment.
        return Outline(
            session_id, thread, last_seq, numbering.starts[: max(1, bisect_right(numbering.starts, last_seq))]
        )


def _since(session_id: str, thread_id: str | None, seq: int, tx: Tx) -> tuple[ThreadRow, int, list[tuple[int, str]]]:
    session = sessions.get(tx, session_id)
    thread = threads.get(tx, session_id, thread_id or session.primary_thread_id)
    rows = tx.run(_LANDMARKS, the_session_id=session_id, the_thread_id=thread.id, after=seq)
    return thread, session.last_seq, list(map(tuple, rows.all()))

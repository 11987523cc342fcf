"""How the context grew and shrank: its tokens by kind at each step, from one fold of the log."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, get_args

from corral.brain.pictures import EVENTS_IN_A_READ
from corral.context import Transcript, tokens
from corral.context.cutting import limit_of
from corral.context.units import Note, Unit
from corral.domain.events import Event
from corral.domain.events.calls import Result
from corral.domain.events.context import Compacted
from corral.domain.events.model import RequestEnd
from corral.domain.messages import Message
from corral.features.timeline.outline import Outline
from corral.models.lru import Lru
from corral.store import Store, log
from corral.store.lineage import Rewinds
from corral.store.log import Entry

KEPT_IN_MEMORY = 4

Kind = Literal["instructions", "tools", "messages", "summaries", "replies", "results"]
Mark = Literal["masked", "compacted", "cleared", "edited", "rewound", "failed"]

KINDS: tuple[Kind, ...] = get_args(Kind)

_NOTES: dict[str, Kind] = {"message": "messages", "system": "messages", "pin": "messages", "late_result": "results"}
_MARKS: dict[str, Mark] = {
    "corral.context_masked": "masked",
    "corral.cleared": "cleared",
    "corral.pinned": "edited",
    "corral.excluded": "edited",
    "corral.lifted": "edited",
    "corral.rewound": "rewound",
    "corral.branch_dropped": "rewound",
    "session.error": "failed",
}


class Sample(NamedTuple):
    """One request."""

    seq: int
    at: int
    tokens: tuple[int, ...]
    """In the order of `KINDS`."""
    budget: int
    sent: int
    """By the provider's count, of which `cached` is a part."""
    cached: int
    cost_usd: float
    marks: tuple[Mark, ...]


@dataclass
class Growth:
    rewinds: Rewinds
    samples: list[Sample] = field(default_factory=list)
    seen: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _transcript: Transcript = field(default_factory=Transcript)
    _marks: set[Mark] = field(default_factory=set)
    _sizes: Counter[Kind] = field(default_factory=Counter)
    _sized: tuple[list[Message], int] = field(default_factory=lambda: ([], 0))
    """The drawing of the window that `_sizes` is of, and how many of its units."""

    def catch_up(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            event = entry.event()
            self._note(event, entry)
            self._transcript.feed(event)
            self.seen = entry.seq

    def _note(self, event: Event, entry: Entry) -> None:
        if isinstance(event, RequestEnd) and not event.is_error and self._transcript.setup:
            self.samples.append(self._sample(event, entry))
            self._marks = set()
        elif isinstance(event, Result) and event.is_error and self.samples:
            self.samples[-1] = self.samples[-1]._replace(marks=(*self.samples[-1].marks, "failed"))
        elif isinstance(event, Compacted) and event.through:
            self._marks.add("compacted")
        elif mark := _MARKS.get(event.type):
            self._marks.add(mark)

    def _sample(self, end: RequestEnd, entry: Entry) -> Sample:
        transcript, used = self._transcript, end.model_usage
        assert transcript.setup
        instructions = tokens.of_text(transcript.setup.system)
        sizes = self._window() + Counter[Kind](instructions=instructions, tools=transcript.fixed_tokens - instructions)
        scale = transcript.tokens / max(1, sizes.total())
        return Sample(
            seq=entry.seq,
            at=entry.at or 0,
            tokens=tuple(round(sizes[kind] * scale) for kind in KINDS),
            budget=limit_of(transcript),
            sent=used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens,
            cached=used.cache_read_input_tokens,
            cost_usd=end.private.notes.cost_usd or 0,
            marks=tuple(self._marks),
        )

    def _window(self) -> Counter[Kind]:
        """Between two redrawings a window only grows, so only its new units are sized."""
        window, (drawing, count) = self._transcript.window, self._sized
        if drawing is not window.messages:
            self._sizes, count = Counter(), 0
        for unit in window.units[count:]:
            for kind, size in _by_kind(unit, window.sizes[unit.id], window.hidden_ids):
                self._sizes[kind] += size
        self._sized = window.messages, len(window.units)
        return self._sizes


def _by_kind(unit: Unit, size: int, hidden: set[str]) -> Iterator[tuple[Kind, int]]:
    if isinstance(unit, Note):
        yield _NOTES.get(unit.kind, "summaries"), size
    else:
        replies = tokens.of_messages(message for message in unit.messages(hidden) if message.role == "assistant")
        yield from (("replies", replies), ("results", size - replies))


class Growths:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = Lru[Growth](KEPT_IN_MEMORY)

    async def of(self, workspace_id: str, outline: Outline) -> list[Sample]:
        """Of the steps that are in effect."""
        thread = outline.thread
        growth = self._known.get(thread.id)
        if growth is None or growth.rewinds != thread.rewinds:
            growth = Growth(thread.rewinds)
            self._known.put(thread.id, growth)
        # A fold's thread cannot be cancelled, so its lock has to outlast a caller who leaves.
        return await asyncio.shield(self._extend(workspace_id, outline, growth))

    async def _extend(self, workspace_id: str, outline: Outline, growth: Growth) -> list[Sample]:
        history = partial(log.history, session_id=outline.session_id, thread_id=outline.thread.id)
        async with growth.lock:
            for stretch in outline.in_effect:
                for start in range(max(stretch.start, growth.seen + 1), stretch.stop, EVENTS_IN_A_READ):
                    seqs = range(start, min(start + EVENTS_IN_A_READ, stretch.stop))
                    entries = await self._store.read(workspace_id, partial(history, seqs=seqs))
                    await asyncio.to_thread(growth.catch_up, entries)
            return list(growth.samples)

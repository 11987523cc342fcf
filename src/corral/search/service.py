"""One search: update the index, rank by words and by meaning, and merge the two."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from corral.domain.events.context import Pinned
from corral.models import Models
from corral.search import indexing, wording
from corral.search.contents import types_of
from corral.search.meaning import Meaning
from corral.search.query import Query
from corral.search.wording import Match, Weights
from corral.store import Store, Tx, passages, sessions, threads
from corral.store.lineage import stretches
from corral.store.passages import Index, Origin

_FUSION_OFFSET = 10
"""In reciprocal rank fusion. A small one lets a top place in one ranking beat middling places in both."""


@dataclass(frozen=True, slots=True)
class Hit:
    event_id: str
    type: str
    passage: str
    offset: int
    """Where the passage is in the event's text, in characters."""
    exact: bool
    """The event has the whole query as it was typed, but for case and spacing."""


class LogSearch:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._meaning = store, Meaning(store, models)
        self._indexing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def find(
        self, workspace_id: str, session_id: str, query: str, *, limit: int = 10, hidden: Collection[str] = ()
    ) -> list[Hit]:
        """The best events first. Hiding a call hides its result. Raises NotFound if there is no such session."""
        read, asked = partial(self._store.read, workspace_id), await asyncio.to_thread(Query.of, query)
        in_effect = await read(partial(_in_effect, session_id=session_id))
        if not asked.phrases:
            return []
        async with self._indexing.setdefault(session_id, asyncio.Lock()):
            index = await indexing.caught_up(self._store, workspace_id, session_id, in_effect[-1].stop - 1)
        wanted = _filter(index, in_effect, frozenset(hidden))
        near = _once_each(await self._meaning.nearest(workspace_id, index, asked.text, wanted))[:limit]

        def gather(tx: Tx) -> tuple[Weights, list[Origin], dict[int, str]]:
            sessions.get(tx, session_id)  # Once it is deleted, its index's number may go to another session.
            weights, worded = wording.candidates(tx, index, asked, wanted, limit)
            return weights, worded, passages.texts(tx, [origin.id for origin in (*worded, *near)])

        return (await asyncio.to_thread(_ranked, asked, near, *await read(gather)))[:limit]


def _in_effect(tx: Tx, session_id: str) -> list[range]:
    session = sessions.get(tx, session_id)
    return stretches(threads.get(tx, session_id, session.primary_thread_id).rewinds, session.last_seq)


def _filter(index: Index, in_effect: Sequence[range], hidden: frozenset[str]) -> Callable[[Origin], bool]:
    def holds(seq: int) -> bool:
        return any(seq in stretch for stretch in in_effect)

    retired = {event_id for seq, event_id in index.retired_pins if holds(seq)}

    def wanted(origin: Origin) -> bool:
        stale = origin.event_id in retired and origin.type in types_of(Pinned)
        return not (stale or origin.event_id in hidden or origin.call_id in hidden) and holds(origin.seq)

    return wanted


def _once_each(origins: Iterable[Origin]) -> list[Origin]:
    """Keeps the first passage of each event."""
    first: dict[str, Origin] = {}
    return [origin for origin in origins if first.setdefault(origin.event_id, origin) is origin]


def _ranked(
    query: Query, near: Sequence[Origin], weights: Weights, worded: Sequence[Origin], texts: Mapping[int, str]
) -> list[Hit]:
    judged = {origin: wording.judge(origin, texts[origin.id], query, weights) for origin in (*worded, *near)}
    by_words = _once_each(sorted(worded, key=lambda origin: (not judged[origin].exact, -judged[origin].score)))
    fused: dict[str, float] = defaultdict(float)
    shown: dict[str, Match] = {}
    for ranking in (by_words, near):
        for rank, origin in enumerate(ranking, _FUSION_OFFSET):
            fused[origin.event_id] += 1 / rank
            shown.setdefault(origin.event_id, judged[origin])
    best = sorted(shown.values(), key=lambda match: (not match.exact, -fused[match.origin.event_id]))
    return [Hit(each.origin.event_id, each.origin.type, each.excerpt, each.offset, each.exact) for each in best]

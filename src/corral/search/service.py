"""One search of a log: update the index, and rank the events that are in effect."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from corral.domain.events.context import Pinned
from corral.models import Models
from corral.search import indexing
from corral.search.contents import types_of
from corral.search.query import Query
from corral.search.ranking import Ranking
from corral.store import Store, Tx, sessions, threads
from corral.store.lineage import stretches
from corral.store.passages import Index, Origin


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
        self._store, self._ranking = store, Ranking(store, models)
        self._indexing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def find(
        self,
        workspace_id: str,
        session_id: str,
        query: str,
        *,
        limit: int = 10,
        hidden: Collection[str] = (),
        thread_id: str | None = None,
    ) -> list[Hit]:
        """The best events first. Hiding a call hides its result. Raises NotFound if there is no such session.

        With no `thread_id`, it searches all threads.
        """
        read, asked = partial(self._store.read, workspace_id), await asyncio.to_thread(Query.of, query)
        in_effect = await read(partial(_in_effect, session_id=session_id))
        if not asked.phrases:
            return []
        async with self._indexing.setdefault(session_id, asyncio.Lock()):
            index = await indexing.caught_up(self._store, workspace_id, session_id, in_effect[-1].stop - 1)
        wanted = _filter(index, in_effect, frozenset(hidden), thread_id)
        found = await self._ranking.best(workspace_id, session_id, index, asked, wanted, limit)
        return [Hit(each.origin.event_id, each.origin.type, each.excerpt, each.offset, each.exact) for each, _ in found]


def _in_effect(tx: Tx, session_id: str) -> list[range]:
    session = sessions.get(tx, session_id)
    return stretches(threads.get(tx, session_id, session.primary_thread_id).rewinds, session.last_seq)


def _filter(
    index: Index, in_effect: Sequence[range], hidden: frozenset[str], thread_id: str | None
) -> Callable[[Origin], bool]:
    def holds(seq: int) -> bool:
        return any(seq in stretch for stretch in in_effect)

    retired = {event_id for seq, event_id in index.retired_pins if holds(seq)}

    def wanted(origin: Origin) -> bool:
        if thread_id not in (None, origin.thread_id):
            return False
        stale = origin.event_id in retired and origin.type in types_of(Pinned)
        return not (stale or origin.event_id in hidden or origin.call_id in hidden) and holds(origin.seq)

    return wanted

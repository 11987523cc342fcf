"""Ranks an index's passages by their words and by their meaning, and merges the two."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from corral.models import Models
from corral.search import wording
from corral.search.meaning import Meaning
from corral.search.query import Query
from corral.search.wording import Match, Weights
from corral.store import Store, Tx, passages, sessions
from corral.store.passages import Index, Origin

_FUSION_OFFSET = 10
"""In reciprocal rank fusion. A small one lets a top place in one ranking beat middling places in both."""


class Ranking:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._meaning = store, Meaning(store, models)

    async def best(
        self,
        workspace_id: str,
        session_id: str,
        index: Index,
        query: Query,
        wanted: Callable[[Origin], bool],
        limit: int,
    ) -> list[tuple[Match, str]]:
        """One passage of each event, with its text."""
        near = _once_each(await self._meaning.nearest(workspace_id, index, query.text, wanted))[:limit]

        def gather(tx: Tx) -> tuple[Weights, list[Origin], dict[int, str]]:
            sessions.get(tx, session_id)  # Once it is deleted, its index's number may go to another session.
            weights, worded = wording.candidates(tx, index, query, wanted, limit)
            return weights, worded, passages.texts(tx, [origin.id for origin in (*worded, *near)])

        weights, worded, texts = await self._store.read(workspace_id, gather)
        ranked = await asyncio.to_thread(_ranked, query, near, weights, worded, texts)
        return ranked[:limit]


def _once_each(origins: Iterable[Origin]) -> list[Origin]:
    """Keeps the first passage of each event."""
    first: dict[str, Origin] = {}
    for origin in origins:
        first.setdefault(origin.event_id, origin)
    return list(first.values())


def _ranked(
    query: Query, near: Sequence[Origin], weights: Weights, worded: Sequence[Origin], texts: Mapping[int, str]
) -> list[tuple[Match, str]]:
    judged = {origin: wording.judge(origin, texts[origin.id], query, weights) for origin in (*worded, *near)}
    by_words = _once_each(sorted(worded, key=lambda origin: (not judged[origin].exact, -judged[origin].score)))
    fused: dict[str, float] = defaultdict(float)
    shown: dict[str, Match] = {}
    for ranking in (by_words, near):
        for rank, origin in enumerate(ranking, _FUSION_OFFSET):
            fused[origin.event_id] += 1 / rank
            shown.setdefault(origin.event_id, judged[origin])
    best = sorted(shown.values(), key=lambda match: (not match.exact, -fused[match.origin.event_id]))
    return [(match, texts[match.origin.id]) for match in best]

"""Ranks passages by their words.

The database finds them, and BM25 is worked out here: PostgreSQL has no notion of a rare word, and FTS5 would judge
rarity by the sessions of all workspaces.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from corral.search.indexing import OVERLAP, PASSAGE_CHARACTERS
from corral.search.query import Phrase, Query
from corral.search.terms import placed_terms
from corral.store import Tx, passages
from corral.store.passages import Index, Origin

MATCHES_IN_ALL, FEWEST_MATCHES, MOST_MATCHES = 30_000, 300, 5000
CANDIDATES = 200
CANDIDATES_OF_AN_EVENT = 4
EXCERPT_CHARACTERS = 360

_PHRASE_WEIGHT = 2
_SATURATION, _LENGTH_EFFECT, _USUAL_TERMS = 1.2, 0.4, 100
_LEAD_IN = 100
_AT_THE_EDGE = 0.7

Weights = Mapping[Phrase, float]


@dataclass(frozen=True, slots=True)
class Match:
    origin: Origin
    excerpt: str
    offset: int
    exact: bool
    score: float


def candidates(
    tx: Tx, index: Index, query: Query, wanted: Callable[[Origin], bool], hits: int
) -> tuple[Weights, list[Origin]]:
    """How much each phrase tells, and the passages that have the most of them."""
    limit = min(max(MATCHES_IN_ALL // max(1, len(query.phrases)), FEWEST_MATCHES), MOST_MATCHES)
    weights: dict[Phrase, float] = {}
    scores: dict[Origin, float] = defaultdict(float)
    for phrase in query.phrases:
        if not (found := passages.matching(tx, index, phrase, limit)):
            continue
        # Of a common phrase only the newest matches are read. How far back they go says how common it is.
        among = index.ids.stop - found[-1].id if len(found) == limit else index.size
        rarity = math.log((among + 1) / (len(found) + 0.5))
        weights[phrase] = rarity * (_PHRASE_WEIGHT if len(phrase) > 1 else 1)
        for origin in found:
            scores[origin] += weights[phrase]
    taken: Counter[str] = Counter()
    best: list[Origin] = []
    for origin in sorted(scores, key=lambda origin: (-scores[origin], -origin.seq, origin.id)):
        if len(best) == max(CANDIDATES, hits * CANDIDATES_OF_AN_EVENT):
            break
        if taken[origin.event_id] < CANDIDATES_OF_AN_EVENT and wanted(origin):
            taken[origin.event_id] += 1
            best.append(origin)
    return weights, best


def judge(origin: Origin, text: str, query: Query, weights: Weights) -> Match:
    placed = list(placed_terms(text))
    found = list(_occurrences(placed, weights))
    damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(placed) / _USUAL_TERMS)
    counts = Counter(phrase for _, phrase in found)
    score = sum(weights[phrase] * count / (count + damping) for phrase, count in counts.items())

    def worth(start: int) -> float:
        near = {phrase for at, phrase in found if start <= at < start + EXCERPT_CHARACTERS - 2 * _LEAD_IN}
        return math.fsum(weights[phrase] for phrase in near)

    literal = query.literal and query.literal.search(text)
    match_at = literal.start() if literal else max((at for at, _ in found), key=worth, default=0)
    if match_at > PASSAGE_CHARACTERS - OVERLAP + _LEAD_IN / 2:
        score *= _AT_THE_EDGE  # The next passage has this match too, with what follows it.
    return Match(origin, *_excerpt(origin, text, match_at), bool(literal), score)


def _occurrences(placed: list[tuple[int, str]], phrases: Iterable[Phrase]) -> Iterator[tuple[int, Phrase]]:
    terms, starting_with = tuple(term for _, term in placed), defaultdict(list)
    for phrase in phrases:
        starting_with[phrase[0]].append(phrase)
    for place, (at, term) in enumerate(placed):
        for phrase in starting_with.get(term, ()):
            if terms[place : place + len(phrase)] == phrase:
                yield at, phrase


def _excerpt(origin: Origin, text: str, match_at: int) -> tuple[str, int]:
    start = max(0, min(match_at - _LEAD_IN, len(text) - EXCERPT_CHARACTERS))
    end, offset = start + EXCERPT_CHARACTERS, origin.start + start
    return "…" * (offset > 0) + text[start:end].strip() + "…" * (end < len(text)), offset

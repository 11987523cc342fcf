"""Finds sets of items, be they words or actions, that turn up together in several sessions and seldom elsewhere."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

SPECIFIC = 0.55
"""Of the sessions that have one of a group's items, at least this share is in the group."""
SHARED = 0.5
"""An item belongs to a group if this share of its members has it."""

_FEWEST_FOR_A_HABIT = 10
_ROUNDS = 4
_MOST_SEEDS = 4000


@dataclass(frozen=True, slots=True)
class Line:
    """A sentence or a call."""

    event_id: str
    text: str
    items: tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Stretch:
    """Neighbouring lines of one session."""

    session_id: str
    lines: Sequence[Line]
    items: frozenset[str]


@dataclass(frozen=True, slots=True)
class Group:
    items: frozenset[str]
    members: Mapping[str, Stretch]
    """By session."""


def habit(sessions: int) -> int:
    """What this many sessions have is how all work is done here, and no procedure."""
    return max(sessions // 2 + 1, _FEWEST_FOR_A_HABIT)


def stretches(session_id: str, lines: Sequence[Line], size: int) -> Iterator[Stretch]:
    """Each has about `size` items and overlaps the next by half, so that a short run of lines is whole in one."""
    start = 0
    while start < len(lines):
        end, count = start, 0
        while end < len(lines) and count < size:
            end, count = end + 1, count + len(lines[end].items)
        yield Stretch(session_id, lines[start:end], frozenset(item for line in lines[start:end] for item in line.items))
        start = end if end == len(lines) else max(start + 1, (start + end) // 2)


class Corpus:
    def __init__(self, found: Iterable[Stretch], sessions: int, *, least_sessions: int) -> None:
        self._least_sessions = least_sessions
        self._stretches = list(found)
        holders: dict[str, list[Stretch]] = defaultdict(list)
        for stretch in self._stretches:
            for item in stretch.items:
                holders[item].append(stretch)
        self._spread = {item: len({each.session_id for each in held}) for item, held in holders.items()}
        self._holders = {item: held for item, held in holders.items() if 1 < self._spread[item] < habit(sessions)}

    def groups(self, least_items: int) -> list[Group]:
        """The best supported come first, and no two are about the same thing."""
        seeds = dict.fromkeys(frozenset(self._holders.keys() & each.items) for each in self._stretches)
        tried = [seed for seed in seeds if len(seed) >= least_items][:_MOST_SEEDS]
        found = {group.items: group for seed in tried if (group := self._grown(seed, least_items))}
        kept: list[Group] = []
        for group in sorted(found.values(), key=lambda each: (-_support(each), sorted(each.items))):
            if not any(_same_thing(group, other) for other in kept):
                kept.append(group)
        return kept

    def _grown(self, items: frozenset[str], least_items: int) -> Group | None:
        """Takes turns at asking who has these items and what else those have in common, until neither changes."""
        members = self._having(items, least_items, weight=0.15)
        for _ in range(_ROUNDS):
            if len(members) < self._least_sessions:
                return None
            counts = Counter(item for each in members.values() for item in self._holders.keys() & each.items)
            often = max(2, SHARED * len(members))
            common = frozenset(item for item, count in counts.items() if count >= often)
            own = frozenset(item for item in common if counts[item] >= SPECIFIC * self._spread[item])
            if len(own) < least_items:
                return None
            earlier, members, items = members, self._having(own, least_items, weight=0.3), own
            if members == earlier:
                break
        return Group(items, members) if len(members) >= self._least_sessions else None

    def _having(self, items: frozenset[str], least_items: int, *, weight: float) -> dict[str, Stretch]:
        """Each session's best stretch, where that has enough of the items."""
        counts = Counter(stretch for item in sorted(items) for stretch in self._holders[item])
        enough = max(min(least_items, 3), math.ceil(weight * len(items)))
        best: dict[str, Stretch] = {}
        for stretch, count in counts.most_common():
            if count >= enough:
                best.setdefault(stretch.session_id, stretch)
        return best


def _support(group: Group) -> int:
    return sum(len(group.items & each.items) for each in group.members.values())


def _same_thing(one: Group, other: Group) -> bool:
    return 2 * len(one.items & other.items) >= min(len(one.items), len(other.items))

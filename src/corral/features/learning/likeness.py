"""Groups messages that mean the same in other words, by their embeddings."""

import math
import operator
import statistics
from collections.abc import Sequence
from itertools import combinations

from corral.features.learning.recurrence import Group, Stretch

CLOSE = 0.45
"""How far from a typical pair towards identity two messages are. Models differ too much for a fixed cosine."""


def groups(messages: Sequence[Stretch], vectors: Sequence[Sequence[float]], least_sessions: int) -> list[Group]:
    lengths = [math.hypot(*vector) or 1 for vector in vectors]
    units = [[value / length for value in vector] for vector, length in zip(vectors, lengths, strict=True)]
    cosine = [[1.0] * len(units) for _ in units]
    for one, other in combinations(range(len(units)), 2):
        cosine[one][other] = cosine[other][one] = sum(map(operator.mul, units[one], units[other]))
    typical = statistics.median(value for row in cosine for value in row)
    close = typical + CLOSE * (1 - typical)
    left, found = set(range(len(units))), []
    for seed in sorted(left, key=lambda one: -sum(value for value in cosine[one] if value >= close)):
        members: dict[str, int] = {}
        for other in sorted(left, key=lambda other: -cosine[seed][other]) if seed in left else ():
            if not members or statistics.fmean(cosine[other][each] for each in members.values()) >= close:
                members.setdefault(messages[other].session_id, other)
        if len(members) >= least_sessions:
            left -= set(members.values())
            found.append(Group(frozenset(), {session: messages[place] for session, place in members.items()}))
    return found

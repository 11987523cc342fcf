"""95% intervals for the few runs that an evaluation can afford."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_Z = 1.96
# Student's t for 1 to 10 degrees of freedom. Beyond those, two terms of its series are within 1%.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def share(outcomes: Sequence[bool]) -> Estimate:
    """Wilson's interval, which stays honest at 0 of 3 and 3 of 3."""
    runs, rate = len(outcomes), statistics.fmean(outcomes)
    pull = _Z**2 / runs
    centre, margin = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return Estimate(rate, max(0, (centre - margin) / (1 + pull)), min(1, (centre + margin) / (1 + pull)))


def mean(amounts: Sequence[float]) -> Estimate:
    """Of amounts that cannot be negative. One run has no interval."""
    average, freedom = statistics.fmean(amounts), len(amounts) - 1
    if not freedom:
        return Estimate(average, None, None)
    t = _T[freedom - 1] if freedom <= len(_T) else _Z + (_Z**3 + _Z) / (4 * freedom) + 2.9 / freedom**2
    margin = t * statistics.stdev(amounts) / math.sqrt(len(amounts))
    return Estimate(average, max(0, average - margin), average + margin)

"""Differences between two policies, paired by run."""

from math import sqrt
from statistics import mean, stdev

# Student's t at 95%, by degrees of freedom. Between two entries the wider one is used.
_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 9: 2.26, 10: 2.23, 15: 2.13, 30: 2.04}


def difference(ours, theirs):
    """The mean of `ours` minus `theirs`, and half the width of its 95% interval. One run has no interval."""
    gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
    if len(gaps) < 2:
        return mean(gaps), None
    return mean(gaps), _T[max(degrees for degrees in _T if degrees < len(gaps))] * stdev(gaps) / sqrt(len(gaps))

"""Percentiles by nearest rank, so each is a value that was measured."""

import math


def percentile(values, rank):
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1]

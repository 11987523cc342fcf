"""Lays out stacked bars. Every length is a percentage, so one drawing fits any width."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import NamedTuple

FEWEST_SLOTS = 24
"""So that a few bars do not become slabs."""
MOST_LABELS = 5

_HEADROOM = 1.05


class Slab(NamedTuple):
    kind: str
    y: float
    height: float


class Bar(NamedTuple):
    x: float
    slabs: list[Slab]
    labelled: bool


@dataclass(frozen=True, slots=True)
class Chart:
    bars: list[Bar]
    slot: float
    ticks: list[float]
    """The last is at the top."""

    def y(self, value: float) -> float:
        return round(100 - 100 * value / self.ticks[-1], 2)


def stacked(columns: Sequence[Mapping[str, float]], reaching: float = 0) -> Chart:
    """The scale takes in `reaching` too, unless that would flatten the bars."""
    tallest = max((sum(column.values()) for column in columns), default=0) or 1
    ticks = _ticks(_HEADROOM * max(tallest, reaching if reaching <= 2.5 * tallest else 0))
    slots = max(FEWEST_SLOTS, len(columns))
    every = ceil(slots / MOST_LABELS)
    bars = [
        Bar(round(100 * index / slots, 3), list(_slabs(column, ticks[-1])), index % every == 0)
        for index, column in enumerate(columns)
    ]
    return Chart(bars, round(100 / slots, 3), ticks)


def _slabs(column: Mapping[str, float], top: float) -> Iterator[Slab]:
    y = 100.0
    for kind, value in column.items():
        if height := 100 * value / top:
            y -= height
            yield Slab(kind, round(y, 2), round(height, 2))


def _ticks(most: float) -> list[float]:
    power = 10.0 ** floor(log10(most / 5))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor * 5 >= most)
    return [step * count for count in range(1, ceil(most / step) + 1)]

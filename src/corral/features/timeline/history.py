"""Any number of samples, as few enough points to draw."""

from collections.abc import Sequence
from datetime import datetime
from math import ceil
from typing import Annotated

from pydantic import Field

from corral.api.queries import CommonQuery
from corral.domain import clock
from corral.domain.wire import Wire
from corral.features.timeline.growth import KINDS, Kind, Mark, Sample
from corral.features.timeline.outline import Outline
from corral.features.timeline.steps import StepNumber


class HistoryQuery(CommonQuery):
    thread_id: str | None = Field(None, description="Default: the primary thread.")
    first: StepNumber = 0
    last: StepNumber = 2**31 - 1
    limit: Annotated[int, Field(ge=1, le=2000, description="With more steps, each point stands for several.")] = 200


class Point(Wire):
    """`step`, `at`, `tokens` and `budget` are of the largest request among its steps. The rest is of them all."""

    first: int
    last: int
    step: int
    at: datetime
    tokens: dict[Kind, int]
    budget: int
    cached_share: float
    cost_usd: float
    marks: list[Mark]


class History(Wire):
    data: list[Point]
    total: int = Field(description="The number of the latest step.")


def history(samples: Sequence[Sample], outline: Outline, query: HistoryQuery) -> History:
    wanted = [sample for sample in samples if query.first <= outline.step_of(sample.seq) <= query.last]
    size = max(1, ceil(len(wanted) / query.limit))
    points = [_point(wanted[start : start + size], outline) for start in range(0, len(wanted), size)]
    return History(data=points, total=outline.total)


def _point(samples: Sequence[Sample], outline: Outline) -> Point:
    largest = max(samples, key=lambda sample: sum(sample.tokens))
    return Point(
        first=outline.step_of(samples[0].seq),
        last=outline.step_of(samples[-1].seq),
        step=outline.step_of(largest.seq),
        at=clock.to_datetime(largest.at),
        tokens=dict(zip(KINDS, largest.tokens, strict=True)),
        budget=largest.budget,
        cached_share=sum(sample.cached for sample in samples) / max(1, sum(sample.sent for sample in samples)),
        cost_usd=sum(sample.cost_usd for sample in samples),
        marks=sorted({mark for sample in samples for mark in sample.marks}),
    )

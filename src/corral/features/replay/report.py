"""A replay's score, as the API gives it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

from pydantic import Field

from corral.domain.profile import Profile
from corral.domain.wire import Wire
from corral.models import cost
from corral.replay import Score
from corral.replay.meter import Meter


class Replay(Wire):
    model: str
    policy: str
    budget_tokens: int
    requests: int
    refused: int = Field(description="Requests that would not have fitted. They cost nothing and see nothing.")
    needed: int = Field(description="Paths and identifiers in calls that first came up in an earlier result.")
    in_view: int
    one_recall_away: int
    peak_tokens: int
    input_tokens: int
    cached_tokens: int
    resets: int = Field(description="Requests that did more than append to the one before.")
    summary_calls: int
    cost_tokens: int = Field(description="In uncached input tokens: cached input counts 0.1, and output 5.")
    cost_usd: float | None = Field(description="At the model's own prices, if it has any.")

    @classmethod
    def of(cls, score: Score, profile: Profile, policy: str, budget: int) -> Self:
        meter, tally = score.meter, score.every_use
        return cls(
            model=profile.id,
            policy=policy,
            budget_tokens=budget,
            requests=len(meter.requests) + meter.refused,
            refused=meter.refused,
            needed=tally.needed,
            in_view=tally.in_view,
            one_recall_away=tally.one_recall_away,
            peak_tokens=max(meter.sent, default=0),
            input_tokens=sum(meter.sent),
            cached_tokens=meter.cached,
            resets=meter.resets,
            summary_calls=len(meter.summaries),
            cost_tokens=round(meter.cost),
            cost_usd=round(sum(_prices(meter, profile)), 6) if profile.price else None,
        )


def _prices(meter: Meter, profile: Profile) -> Iterator[float]:
    for used in (*meter.requests, *meter.summaries):
        yield cost(profile, replace(used, input=0, cache_write=used.input) if profile.cache_marks else used) or 0

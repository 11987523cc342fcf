"""What a run's requests come to."""

from dataclasses import dataclass, field

from corral.domain.messages import Tokens

CACHED_RATE, OUTPUT_RATE = 0.1, 5
"""Against the price of an uncached input token."""


@dataclass(slots=True)
class Meter:
    requests: list[Tokens] = field(default_factory=list)
    summaries: list[Tokens] = field(default_factory=list)
    resets: int = 0
    """Requests that did more than append to the one before."""
    refused: int = 0
    """Requests that could not have been sent."""

    @property
    def cost(self) -> float:
        return sum(map(_priced, self.requests)) + self.summary_cost

    @property
    def summary_cost(self) -> float:
        return sum(map(_priced, self.summaries))

    @property
    def sent(self) -> list[int]:
        return [request.input + request.cache_read for request in self.requests]

    @property
    def cached(self) -> int:
        return sum(request.cache_read for request in self.requests)


def _priced(used: Tokens) -> float:
    return used.input + used.cache_read * CACHED_RATE + used.output * OUTPUT_RATE

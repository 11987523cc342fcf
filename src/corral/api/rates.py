"""Rate limits, as a bucket for each key that holds a minute's requests and refills evenly."""

import time
from collections.abc import Callable

from corral.domain.errors import RateLimited


class Rates:
    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._buckets: dict[str, tuple[float, float]] = {}

    def count(self, key_id: str, per_minute: int) -> None:
        """A request that is refused takes nothing, so asking too early does not lengthen the wait."""
        now, per_second = self._now(), per_minute / 60
        left, then = self._buckets.get(key_id, (per_minute, now))
        left = min(per_minute, left + (now - then) * per_second)
        if left < 1:
            raise RateLimited(f"This key may make {per_minute} requests a minute.", seconds=(1 - left) / per_second)
        self._buckets[key_id] = left - 1, now

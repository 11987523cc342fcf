"""The proxy's decisions in a session's log. However much a sandbox does, they take little room and no request waits."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Literal

from corral.domain.events import Event
from corral.domain.wire import Wire
from corral.egress.decision import Decision

_MOST_OF_A_KIND = 25
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 2.0, 600.0


class Tally(Wire):
    verdict: Literal["allowed", "denied", "failed"]
    host: str
    port: int
    reason: str
    secrets: list[str]
    count: int


class EgressDecided(Event):
    type: Literal["corral.egress"] = "corral.egress"
    decisions: list[Tally]
    omitted: int
    """How many further decisions there were, past the most that one event holds."""


class EgressLog:
    """One event after each tool call. Between calls, the wait for the next event doubles each time."""

    def __init__(self, announce: Callable[[Event], None]) -> None:
        self._announce = announce
        self._counts: Counter[Decision] = Counter()
        self._kinds: Counter[tuple[str, bool]] = Counter()
        self._omitted = 0
        self._wait = _FIRST_WAIT_SECONDS
        self._timer: asyncio.TimerHandle | None = None

    def add(self, decision: Decision) -> None:
        # Each kind has its own room, so that noise of one kind cannot hide a denial or the use of a secret.
        kind = decision.verdict, bool(decision.secrets)
        if decision in self._counts or self._kinds[kind] < _MOST_OF_A_KIND:
            self._kinds[kind] += decision not in self._counts
            self._counts[decision] += 1
        else:
            self._omitted += 1
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._wait, self._write)
            self._wait = min(2 * self._wait, _LONGEST_WAIT_SECONDS)

    def flush(self) -> None:
        self._wait = _FIRST_WAIT_SECONDS
        if self._timer:
            self._timer.cancel()
            self._write()

    def _write(self) -> None:
        tallies = [Tally(**asdict(decision), count=count) for decision, count in self._counts.items()]
        self._announce(EgressDecided(decisions=tallies, omitted=self._omitted))
        self._counts, self._kinds, self._omitted, self._timer = Counter(), Counter(), 0, None

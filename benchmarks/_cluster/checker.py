"""Holds what clients were told, and what the outside world saw, against the histories."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from benchmarks._histories import calls_with_results, ends_turn, missing

EFFECTS = "effects.test"
NOTICED_WITHIN = 5
"""A session that is waiting for its model finds a hands node gone only when it next calls."""


@dataclass
class Findings:
    lost: int = 0
    doubled: int = 0
    stuck: int = 0
    gaps: int = 0
    calls: int = 0
    unknown: int = 0


def check(clients, histories, effects):
    found = Findings(doubled=sum(count > 1 for count in effects.values()))
    for client, history in zip(clients, histories, strict=True):
        found.lost += missing(client, history)
        found.gaps += client.streamed != [event["id"] for event in history]
        found.stuck += not ends_turn(history[-1])
        for call, result in calls_with_results(history):
            path = call["input"]["command"].partition(EFFECTS)[2]
            found.calls += 1
            found.lost += result is None or (not result["is_error"] and not effects.get(path))
            found.unknown += bool(result) and "unknown" in str(result["content"])
    return found


def silence_after(moment, histories):
    """The longest that any session went without an event, of the silences that this moment can have caused."""
    longest = 0
    for history in histories:
        times = [datetime.fromisoformat(event["processed_at"]).timestamp() for event in history]
        for start, end in pairwise(times):
            if end > moment and start < moment + NOTICED_WITHIN:
                longest = max(longest, end - max(start, moment))
    return longest

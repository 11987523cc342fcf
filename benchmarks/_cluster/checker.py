"""Holds what clients were told, and what the outside world saw, against the histories."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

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
        ids = [event["id"] for event in history]
        found.lost += len({*client.acknowledged, *client.streamed} - set(ids))
        found.gaps += client.streamed != ids
        found.stuck += history[-1].get("stop_reason") != {"type": "end_turn"}
        results = {event["tool_use_id"]: event for event in history if event["type"] == "agent.tool_result"}
        for call in (event for event in history if event["type"] == "agent.tool_use"):
            result, path = results.get(call["id"]), call["input"]["command"].partition(EFFECTS)[2]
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

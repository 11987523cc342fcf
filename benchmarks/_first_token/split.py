"""Says where a session's time went, from the spans that were recorded for it."""

import json
from collections import defaultdict

PARTS = ("log", "proxy", "boot", "checkpoint", "mounts", "model")
"""Where spans overlap, as the proxy's does the boot's, the time counts for the earlier part here."""


def read_spans(path):
    spans = defaultdict(list)
    for session_id, *span in map(json.loads, path.read_text().splitlines()):
        spans[session_id].append(span)
    return spans


def split(spans, start, end):
    """Milliseconds by part. With "other", they add up to the whole."""
    parts, counted = {}, 0
    for number, part in enumerate(PARTS):
        covered = _covered([times for name, *times in spans if name in PARTS[: number + 1]], start, end)
        parts[part], counted = covered - counted, covered
    parts["other"] = end - start - counted
    return {part: round(seconds * 1000, 2) for part, seconds in parts.items()}


def _covered(intervals, start, end):
    total, reached = 0, start
    for begins, ends in sorted(intervals):
        begins, ends = max(begins, reached), min(ends, end)
        if ends > begins:
            total, reached = total + ends - begins, ends
    return total

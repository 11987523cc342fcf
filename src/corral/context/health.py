"""Named signals that a context has gone stale. docs/context.md defines each."""

from collections.abc import Collection
from typing import Literal

from corral.context import tokens
from corral.context.cutting import limit_of
from corral.context.load import load_of
from corral.context.transcript import Transcript
from corral.domain.wire import Wire

NEAR_BUDGET = 0.8
SUPERSEDED_SHARE = 0.25
UNUSED_TOOLS_SHARE, STEPS_TO_USE_A_TOOL = 0.1, 20
LOOP_WARNING, LOOP_STOP = 3, 8
STALE_GOAL_STEPS = 50
GUIDE_SHARE, LARGEST_GUIDE = 0.1, 2500
POOR = 3


class Signal(Wire):
    value: float
    threshold: float
    tripped: bool
    detail: str


class Health(Wire):
    status: Literal["good", "fair", "poor"]
    signals: dict[str, Signal]


def health_of(transcript: Transcript, changed_files: Collection[str] = ()) -> Health:
    """`changed_files` are those that checkpoints show to have changed since the goal state cited its sources."""
    signals = _signals(transcript, changed_files) if transcript.setup else {}
    tripped = sum(signal.tripped for signal in signals.values())
    return Health(status="poor" if tripped >= POOR else "fair" if tripped else "good", signals=signals)


def _signals(transcript: Transcript, changed_files: Collection[str]) -> dict[str, Signal]:
    assert transcript.setup
    limit, clocks, repeats = limit_of(transcript), transcript.clocks, transcript.repeats
    results = (result for step in load_of(transcript, limit).steps for result in step.results)
    stale = sum(result.tokens for result in results if result.superseded)
    unused = [tool for tool in transcript.setup.tools if tool.name not in transcript.ledger.tools_used]
    idle_tokens = sum(map(tokens.of_tool, unused)) if clocks.now >= STEPS_TO_USE_A_TOOL else 0
    since_goal = clocks.now - clocks.goal_touched
    changed = sorted(transcript.changed_sources | (transcript.cited_paths() & set(changed_files)))
    return {
        "near_budget": _signal(transcript.tokens / limit, NEAR_BUDGET, f"{transcript.tokens:,} of {limit:,} tokens"),
        "superseded_content": _signal(
            stale / max(1, transcript.estimate), SUPERSEDED_SHARE, f"{stale:,} tokens of results have been superseded"
        ),
        "unused_tools": _signal(
            idle_tokens / limit, UNUSED_TOOLS_SHARE, f"never called: {', '.join(t.name for t in unused) or 'none'}"
        ),
        "failing_calls": _signal(
            repeats.count, LOOP_WARNING, f"failed {repeats.count} times: {repeats.call}" if repeats.count else "none"
        ),
        "stale_goal": _signal(since_goal, STALE_GOAL_STEPS, f"{since_goal} steps since a message or update_state"),
        "changed_sources": _signal(len(changed), 1, f"changed since they were cited: {', '.join(changed) or 'none'}"),
        "oversized_guide": _oversized_guide(transcript, min(int(limit * GUIDE_SHARE), LARGEST_GUIDE)),
    }


def _oversized_guide(transcript: Transcript, most: int) -> Signal:
    window = transcript.window
    sizes = {note.key: window.sizes[note.id] for note in window.notes("guide") if transcript.lasting.is_current(note)}
    large = ", ".join(f"{key} takes {size:,} tokens" for key, size in sizes.items() if size >= most)
    advice = f"{large} of every request: move its details to documents that it links to"
    return _signal(max(sizes.values(), default=0), most, advice if large else "none")


def _signal(value: float, threshold: float, detail: str) -> Signal:
    return Signal(value=round(value, 3), threshold=threshold, tripped=value >= threshold, detail=detail)

"""The time and storage of tool steps beside a floor, LangGraph and Pydantic AI; and the wait for a first message."""

import argparse
import json
import sys
from pathlib import Path
from statistics import median, quantiles

from benchmarks._process import serving
from benchmarks._steps.burst import first_messages
from benchmarks._steps.race import CONTENDERS, install_peers, race
from corral.testing import ScriptedProvider

MARK, LAST_STEPS = 200, 40
SESSIONS, BURSTS = 32, 10
MOST_TO_FLOOR, MOST_TO_LANGGRAPH, MOST_BYTES, MOST_GROWTH, MOST_FIRST_MESSAGE = 1.25, 1 / 3, 2e6, 1.1, 0.25


def step_seconds(lane, steps):
    return median(lane.seconds[steps - LAST_STEPS : steps])


def show(lanes, steps):
    print(f"{f'at step {steps:,}':24}{'a step':>10}{'/ floor':>9}{'in all':>10}{'stored':>13}")
    for name, lane in lanes.items():
        taken = min(steps, len(lane.seconds))
        step, floor = step_seconds(lane, taken), step_seconds(lanes["Floor"], taken)
        name = name if taken == steps else f"{name}, to {taken:,}"
        total, stored = sum(lane.seconds[:taken]), lane.stored[taken] / 1e6
        print(f"  {name:22}{step * 1000:7.1f} ms{step / floor:8.2f}x{total:8.1f} s{stored:10.1f} MB")


def first_message_seconds():
    """The median for a session alone, and the 95th percentile in a burst."""
    with ScriptedProvider(lambda _: "Hello.") as provider, serving(provider.config()) as server:
        ids = server.agent_and_environment()
        alone = [first_messages(server, *ids, 1)[0] for _ in range(40)]
        together = [seconds for _ in range(BURSTS) for seconds in first_messages(server, *ids, SESSIONS)]
    return median(alone), quantiles(together, n=20)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, choices=range(MARK, 2001, MARK), metavar="200..2000")
    parser.add_argument("--minutes", type=float, default=30, help="after which a contender is stopped")
    parser.add_argument("--json", type=Path, help="where to write each step's time and storage")
    options = parser.parse_args()
    install_peers()
    alone, burst = first_message_seconds()
    lanes = race(CONTENDERS, options.steps, options.minutes * 60)
    if options.json:
        series = {name: {"seconds": lane.seconds, "stored": lane.stored} for name, lane in lanes.items()}
        options.json.write_text(json.dumps(series))

    for steps in sorted({MARK, options.steps}):
        show(lanes, steps)
    ours = lanes["Corral"]
    to_floor, to_langgraph = (
        step_seconds(ours, MARK) / step_seconds(lanes[name], MARK) for name in ("Floor", "LangGraph")
    )
    half = options.steps // 2
    growth = (ours.stored[options.steps] - ours.stored[half]) / (ours.stored[half] - ours.stored[0])
    print(f"first message: {alone * 1000:.0f} ms alone; p95 of {SESSIONS} at once {burst * 1000:.0f} ms")
    print(f"stored: {ours.stored[MARK] / 1e6:.2f} MB at step {MARK}; the second half adds {growth:.2f}x the first")
    print(f"step {MARK}: {to_floor:.2f}x the floor, {to_langgraph:.2f}x LangGraph")
    return (
        to_floor > MOST_TO_FLOOR
        or to_langgraph > MOST_TO_LANGGRAPH
        or ours.stored[MARK] > MOST_BYTES
        or growth > MOST_GROWTH
        or burst > MOST_FIRST_MESSAGE
    )


if __name__ == "__main__":
    sys.exit(main())

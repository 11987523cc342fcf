"""The context policies at equal budgets: a closed loop and, given a folder of recorded runs, their replay.

docs/context-benchmark.md has the method. No model takes part, and the figures are the same on every run.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

from benchmarks._closed_loop import Task, keep_every_fact
from benchmarks._events import UNLIMITED
from benchmarks._paired import difference
from benchmarks._recordings import Unreadable, runs_in
from corral.context.policies import BUILT_IN, recent
from corral.domain.collection import ContextPlan
from corral.features.replay.scratch import scratch_search
from corral.replay import Player, replay
from corral.replay.notes import list_names

STEPS, BUDGET, SEEDS = 1000, 60_000, 3
SHARES_OF_PEAK = 0.25, 0.5, 0.75
MOST_OF_FULL = 0.5


def sliding(load):
    """The usual way to mask, as a baseline: the oldest results, and no more of them than it takes to fit."""
    mask, left = [], load.tokens
    for result in (result for step in load.steps[:-1] for result in step.results):
        if left > load.budget:
            mask.append(result.event_id)
            left -= result.tokens
    return ContextPlan(mask=mask) if left <= load.budget else recent(load)


POLICIES = BUILT_IN | {"sliding": sliding}


def spending(meter, full):
    return {
        "resets": meter.resets,
        "prefix reuse %": 100 * meter.cached / sum(meter.sent),
        "tokens sent %": 100 * sum(meter.sent) / sum(full.sent),
        "summary calls": len(meter.summaries),
        "their cost %": 100 * meter.summary_cost / full.cost,
        "cost %": 100 * meter.cost / full.cost,
    }


def closed_loop(steps=STEPS, budget=BUDGET, seeds=SEEDS):
    """For each policy, a row of figures for each seed."""
    players = [(name, name, keep_every_fact) for name in POLICIES]
    players += [(f"{name}, poor notes", name, list_names) for name in ("tiered", "summary")]
    rows = defaultdict(list)
    for seed in range(seeds):
        runs = {}
        for label, name, summarise in players:
            with scratch_search() as find:
                player = Player(POLICIES[name], find, summarise)
                runs[label] = Task(player, name, budget, seed).run(steps), player.meter
        for label, (counts, meter) in runs.items():
            row = {"pins kept %": 100 * counts["binding kept"] / counts["binding"]}
            for how in ("in view", "recalled", "read again", "stale"):
                row[f"{how} %"] = 100 * counts[how] / counts["needed"]
            rows[label].append(row | spending(meter, runs["full"][1]))
    return rows


def played(events, name, budget):
    with scratch_search() as find:
        return replay(events, Player(POLICIES[name], find), profile=UNLIMITED, policy=name, budget=budget)


def replays(runs):
    """By share of the peak and by policy, a row for each run. A run is left out where any policy cannot play it."""
    rows = {share: defaultdict(dict) for share in SHARES_OF_PEAK}
    for number, events in enumerate(runs):
        full = played(events, "full", UNLIMITED.context_window)
        for share in SHARES_OF_PEAK if full.every_use.needed else ():
            budget = int(max(full.meter.sent) * share)
            scores = {name: full if name == "full" else played(events, name, budget) for name in POLICIES}
            if any(score.meter.refused for score in scores.values()):
                continue
            for name, score in scores.items():
                every, first = score.every_use, score.first_use
                rows[share][name][number] = {
                    "in view %": 100 * every.in_view / every.needed,
                    "one recall away %": 100 * every.one_recall_away / every.needed,
                    "first uses in view %": 100 * first.in_view / first.needed,
                } | spending(score.meter, full.meter)
    return rows


def pooled(by_share):
    """A run's budgets are not independent of each other, so they are averaged into one row."""
    rows = defaultdict(lambda: defaultdict(list))
    for policies in by_share.values():
        for name, runs in policies.items():
            for number, row in runs.items():
                rows[name][number].append(row)
    return {name: list(map(averaged, runs.values())) for name, runs in rows.items()}


def averaged(rows):
    return {column: mean(row[column] for row in rows) for column in rows[0]}


def beating_tiered(rows):
    """By their means, however wide the intervals. `full` has no budget, so it is not in the comparison."""
    means = {name: averaged(runs) for name, runs in rows.items() if name != "full"}
    ours = means["tiered"]
    return [name for name, m in means.items() if m["cost %"] < ours["cost %"] and m["in view %"] > ours["in view %"]]


def show(title, rows):
    def against_tiered(runs, column):
        gap, margin = difference(*([row[column] for row in side] for side in (runs, rows["tiered"])))
        return "" if runs is rows["tiered"] else f"{gap:+.1f}" + ("" if margin is None else f" ± {margin:.1f}")

    table = [["policy", *rows["tiered"][0], "in view, less tiered", "cost, less tiered"]]
    for name, runs in rows.items():
        figures = (f"{figure:.1f}" for figure in averaged(runs).values())
        table.append([name, *figures, against_tiered(runs, "in view %"), against_tiered(runs, "cost %")])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print(f"\n{title} ({len(rows['tiered'])} runs)")
    for name, *cells in table:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ", flush=True)


def judge_replays(runs):
    by_share = replays(runs)
    if not (overall := pooled(by_share)):
        return "replays: no run both needs a name from an earlier result and fits a smaller budget", True
    tables = {
        f"{share:.0%} of the peak": {name: list(rows.values()) for name, rows in policies.items()}
        for share, policies in by_share.items()
        if policies
    }
    for title, rows in (tables | {"all budgets": overall}).items():
        show(f"Replays at {title}", rows)
        print("cheaper and better than tiered:", ", ".join(beating_tiered(rows)) or "none")
    better = beating_tiered(overall)
    return f"replays: cheaper and better than tiered: {', '.join(better) or 'none'}", bool(better)


def judge_closed_loop():
    rows = closed_loop()
    show(f"Closed loop of {STEPS:,} steps, with a budget of {BUDGET:,}", rows)
    kept, cost = min(row["pins kept %"] for row in rows["tiered"]), max(row["cost %"] for row in rows["tiered"]) / 100
    verdict = f"closed loop: at worst, tiered keeps {kept:g}% of pins and corrections and costs {cost:.2f}x full"
    return verdict, kept < 100 or cost > MOST_OF_FULL


def main():
    parser = argparse.ArgumentParser(prog="bin/bench context", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="recorded runs of SWE-smith or mini-swe-agent")
    folder = parser.parse_args().folder
    try:
        verdicts = [judge_replays(runs_in(folder))] if folder else []
    except Unreadable as error:
        parser.error(str(error))
    verdicts.append(judge_closed_loop())
    print("", *(verdict for verdict, _ in verdicts), sep="\n")
    return any(missed for _, missed in verdicts)


if __name__ == "__main__":
    sys.exit(main())

"""Draws the charts of docs/benchmarks.md from a folder of NAME.json files, each written by `bin/bench NAME --json`."""

import argparse
import json
from itertools import groupby
from pathlib import Path
from statistics import median, quantiles

import matplotlib.pyplot as plt
from matplotlib.ticker import NullFormatter, StrMethodFormatter

CHARTS = Path(__file__).parents[1] / "docs" / "charts"
OURS, OTHER, THIRD, NEUTRAL = "#0072b2", "#d55e00", "#009e73", "#777777"
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "corral",
}


def steps(run, figure):
    time, stored = figure.subplots(1, 2)
    for (name, lane), colour in zip(run.items(), (NEUTRAL, OURS, OTHER, THIRD), strict=True):
        ends = range(40, len(lane["seconds"]) + 1, 40)
        time.plot(ends, [median(lane["seconds"][end - 40 : end]) * 1000 for end in ends], color=colour, label=name)
        stored.plot(ends, [lane["stored"][str(end)] / 1e6 for end in ends], color=colour)
    time.set(title="Time of a step, ms", xlabel="Steps taken")
    stored.set(title="Stored, MB", xlabel="Steps taken")
    for axes in (time, stored):
        _logarithmic(axes, "y")
    figure.legend(loc="outside right center")


def first_token(run, figure):
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, model_ms in zip(panels, (0, 500), strict=True):
        cases = [case for case in run["cases"] if case["model_ms"] == model_ms]
        rows = list(dict.fromkeys(_row(case) for case in sorted(cases, key=lambda case: case["sessions"])))
        for arm, colour, marker in (("coupled", OTHER, "s"), ("split", OURS, "o")):
            points = [(case["token"]["p95"], rows.index(_row(case))) for case in cases if case["arm"] == arm]
            axes.scatter(*zip(*points, strict=True), color=colour, marker=marker, label=arm, zorder=2)
        axes.set_yticks(range(len(rows)), rows)
        axes.set(title=f"A model that takes {model_ms} ms", xlabel="First token at p95, ms", ylim=(len(rows), -1))
        axes.grid(axis="y", alpha=0.25)
        _logarithmic(axes, "x")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")


def scale(run, figure):
    overhead, *gauges = figure.subplots(1, 4)
    waits = sorted((at, ms) for at, name, ms in run["waits"] if 0 <= at < run["seconds"] and name != "first request")
    minutes = [[ms for _, ms in group] for _, group in groupby(waits, lambda wait: wait[0] // 60)]
    overhead.plot([n + 0.5 for n in range(len(minutes))], [quantiles(each, n=20)[-1] for each in minutes], color=OURS)
    overhead.set(title="Step overhead at p95, ms", xlabel="Minutes", ylim=(0, None))
    titles = {"memory_mib": "Memory, MiB", "descriptors": "Descriptors", "processes": "Processes"}
    for axes, (name, title) in zip(gauges, titles.items(), strict=True):
        values = [sample[name] for sample in run["samples"]]
        axes.plot([sample["at"] / 60 for sample in run["samples"]], values, color=OURS)
        axes.set(title=title, xlabel="Minutes", ylim=(0, max(values) * 1.15))


def crash(run, figure):
    doubled, recovery = figure.subplots(1, 2)
    counts = run["baseline"]["doubled"], run["corral"]["faults"]["doubled"]
    doubled.bar_label(doubled.barh(["Retries without call ids", "Corral"], counts, 0.5, color=[OTHER, OURS]), padding=3)
    doubled.set(title=f"Effects doubled by {run['corral']['kills']:,} kills")
    for (kind, kills), colour in zip(run["corral"]["by_kind"].items(), (OURS, THIRD), strict=True):
        recovery.ecdf(kills["recovery_seconds"], color=colour, label=f"A {kind} was killed")
    recovery.set(title="Share of sessions at work again", xlabel="Seconds after the kill", xlim=(0, None))
    recovery.legend(loc="upper center")


def _row(case):
    return f"{case['environment']}, {case['sessions']} at once"


def _logarithmic(axes, which):
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axis.set_minor_formatter(NullFormatter())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    CHARTS.mkdir(exist_ok=True)
    for draw in (steps, first_token, scale, crash):
        name = draw.__name__.replace("_", "-")
        if (path := folder / f"{name}.json").exists():
            with plt.rc_context(STYLE):
                figure = plt.figure(figsize=(9, 2.8), layout="constrained")
                draw(json.loads(path.read_text()), figure)
                figure.savefig(CHARTS / f"{name}.svg", metadata={"Date": None, "Creator": None})
            print(CHARTS / f"{name}.svg")


if __name__ == "__main__":
    main()

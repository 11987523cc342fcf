"""From a run's series to its figures and its verdict."""

from collections import defaultdict
from statistics import median, quantiles

MOST_STEP_MS, MOST_MEMORY_MIB = 100, 1024
NOISE = 0.02
"""Sessions come and go at random, so this much of a difference is not growth."""
FEWEST_MINUTES_TO_JUDGE_GROWTH = 10


def report(run):
    """Prints the figures, and returns whether any misses its target."""
    samples = [sample for sample in run["samples"] if 0 <= sample["at"] <= run["seconds"]]
    waits, lists = _by_name(run["waits"], run["seconds"]), _by_name(run["lists"], run["seconds"])
    usual = {name: median(sample[name] for sample in samples) for name in ("at_work", "streams", "processes")}
    print(
        f"{run['stored']:,} stored sessions, {usual['streams']:,.0f} streams, {usual['at_work']:.0f} sessions at work,"
        f" {run['sandboxes']} with sandboxes; {run['finished']:,} finished"
    )
    first, last = samples[0], samples[-1]
    for name, seconds in last["cpu_seconds"].items():
        print(f"cores, {name}: {(seconds - first['cpu_seconds'][name]) / (last['at'] - first['at']):.2f}")
    for name, times in sorted(lists.items()):
        print(f"list, {name}: p50 {median(times):.0f} ms")
    for name, times in sorted(waits.items()):
        print(f"overhead, {name}: p50 {median(times):.0f} ms, p95 {_p95(times):.0f} ms, worst {max(times):.0f} ms")
    print(f"{len(run['stalls'])} sessions finished while a reader left {max(run['stalls'], default=0):,} bytes unread")
    grown = [name for name in ("memory_mib", "descriptors", "processes") if _has_grown(run, samples, name)]
    for error, count in run["errors"].items():
        print(f"{count} times: {error}")

    step = _p95([ms for name, times in waits.items() if name != "first request" for ms in times])
    errors, memory = sum(run["errors"].values()), run["after"]["peak_memory_mib"]
    is_soak = run["seconds"] >= FEWEST_MINUTES_TO_JUDGE_GROWTH * 60
    growth = f"growth in {' and '.join(grown) or 'nothing'}" if is_soak else "too short to judge growth"
    print(f"{errors} errors, p95 overhead {step:.0f} ms a step, server at most {memory:.0f} MiB, {growth}")
    return bool(errors or step >= MOST_STEP_MS or memory >= MOST_MEMORY_MIB or (is_soak and grown) or not run["stalls"])


def _has_grown(run, samples, name):
    """From the second quarter of the run to the last. In the first, caches fill."""
    values, quarter = [sample[name] for sample in samples], max(1, len(samples) // 4)
    early, late = median(values[quarter : 2 * quarter]), median(values[-quarter:])
    before, after = run["before"][name], run["after"][name]
    print(f"{name}: {before:.0f} before, {early:.0f} in the second quarter, {late:.0f} in the last, {after:.0f} after")
    return late > early * (1 + NOISE)


def _by_name(series, seconds):
    groups = defaultdict(list)
    for at, name, ms in series:
        if 0 <= at <= seconds:
            groups[name].append(ms)
    return groups


def _p95(values):
    return quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else values[0]

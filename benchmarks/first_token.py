"""Time to first token, against the same server with provisioning forced before the first request.

The model is scripted. The wheels of pandas are fetched once, with your own settings for pip, into .wheel_cache.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from statistics import mean

from benchmarks._first_token.arm import CLONE, EMPTY, INSTALL, Case, running
from benchmarks._first_token.probes import COUPLED, SPLIT
from benchmarks._first_token.sources import on_loopback
from benchmarks._first_token.split import PARTS
from benchmarks._percentiles import percentile

LEAST_SAVED, MOST_SPREAD = 0.95, 1.2
ENVIRONMENTS = (EMPTY, CLONE, INSTALL)
FULL = {"crowds": (1, 32, 256), "models_ms": (0, 500), "files": 5000, "least_seconds": 3}
SHORT = {"crowds": (4, 8), "models_ms": (500,), "files": 200, "least_seconds": 0}


def cases(crowds, models_ms):
    """The largest crowd would clone for minutes. So there, the split arm stops at its first token, and has no rival."""
    for sessions, model_ms, environment in itertools.product(crowds, models_ms, ENVIRONMENTS):
        is_slow = sessions == crowds[-1] and environment != EMPTY
        for arm in [SPLIT] if is_slow else [SPLIT, COUPLED]:
            yield arm, Case(environment, sessions, model_ms, to_result=not is_slow)


def measure(arm, case, least_seconds):
    start, samples = time.monotonic(), []
    while not samples or time.monotonic() - start < least_seconds:
        samples += arm.round(case)
    return {
        **asdict(case),
        "token": summary([sample["token"] for sample in samples]),
        "result": summary([sample["result"] for sample in samples]) if case.to_result else None,
        "seconds": time.monotonic() - start,
    }


def summary(samples):
    times = [sample["ms"] for sample in samples]
    parts = {part: round(mean(sample["parts"][part] for sample in samples), 2) for part in (*PARTS, "other")}
    return {"p50": percentile(times, 50), "p95": percentile(times, 95), "mean_parts": parts, "samples": times}


def show(row):
    print(f"sessions {row['sessions']}, model {row['model_ms']} ms, {row['environment']}, {row['arm']}")
    for moment in ("token", "result"):
        if found := row[moment]:
            parts = ", ".join(f"{part} {ms:.0f}" for part, ms in found["mean_parts"].items() if ms >= 0.5)
            print(f"  first {moment:<6} p50 {found['p50']:6.0f} ms, p95 {found['p95']:6.0f} ms; mean: {parts}")
    sys.stdout.flush()


def headline(rows, sessions, model_ms):
    chosen = [row for row in rows if (row["sessions"], row["model_ms"]) == (sessions, model_ms)]
    token = {(row["arm"], row["environment"]): row["token"] for row in chosen}
    saved = {rank: 1 - token[SPLIT, INSTALL][rank] / token[COUPLED, INSTALL][rank] for rank in ("p50", "p95")}
    tails = [token[SPLIT, environment]["p95"] for environment in ENVIRONMENTS]
    return {"sessions": sessions, "model_ms": model_ms, "saved": saved, "spread": max(tails) / min(tails)}


def run(crowds, models_ms, files, least_seconds):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="corral-first-token-")))
        sources = stack.enter_context(on_loopback(home, files))
        arms = {name: stack.enter_context(running(name, sources)) for name in (SPLIT, COUPLED)}
        rows = []
        for name, case in cases(crowds, models_ms):
            if case.to_result:
                rows.append({"arm": name, **measure(arms[name], case, least_seconds)})
            else:
                with running(name, sources) as own:  # Stopping a server is the quickest way to end its clones.
                    rows.append({"arm": name, **measure(own, case, least_seconds=0)})
            show(rows[-1])
    return {"files": files, "wheels": sources.wheels, "cases": rows, **headline(rows, crowds[-2], models_ms[-1])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="4 and 8 sessions, 200 files, one model, and no target")
    parser.add_argument("--json", type=Path, metavar="PATH", help="where to write the raw figures")
    options = parser.parse_args()
    figures = run(**(SHORT if options.short else FULL))
    if options.json:
        options.json.write_text(json.dumps(figures))
    saved, spread = figures["saved"], figures["spread"]
    print(
        f"first token at {figures['sessions']} sessions with clone and install: {saved['p50']:.1%} less at p50, "
        f"{saved['p95']:.1%} less at p95; the slowest environment takes {spread:.2f}x the fastest"
    )
    return not options.short and (saved["p95"] < LEAST_SAVED or spread > MOST_SPREAD)


if __name__ == "__main__":
    sys.exit(main())

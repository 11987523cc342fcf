"""Kills the server and its sandboxes 1,000 times during calls, beside a baseline that retries without call ids."""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks._crash import checker
from benchmarks._crash.baseline import Baseline
from benchmarks._crash.effects import Effects
from benchmarks._crash.killer import SANDBOX, SERVER, Killer, planned
from benchmarks._crash.subject import Corral
from benchmarks._percentiles import percentile
from corral.testing import ScriptedProvider

LANES = 6


def try_corral(plan, lanes, home):
    with Effects(home / "corral") as effects, ScriptedProvider() as provider:
        with Corral(effects, lanes, home, provider) as corral:
            kills = Killer(corral).carry_out(plan)
            histories = corral.histories()
        assert not provider.faults, provider.faults
    print(*(log for log in corral.logs if "Traceback" in log), sep="", end="", file=sys.stderr)
    for history in histories:
        for result in checker.untrue(history, effects.proofs):
            print("untrue:", result, file=sys.stderr)

    def aftermath(kind):
        of_kind = [kill for kill in kills if kill.kind == kind]
        ends = Counter(end for kill in of_kind for end in checker.outcomes(kill, corral.clients, histories))
        recoveries = [effects.recovery(lane, kill.moment) for kill in of_kind for lane in kill.lanes]
        return {"kills": len(of_kind), "calls_hit": ends, "recovery_seconds": list(filter(None, recoveries))}

    return {
        "kills": len(kills),
        "sessions": len(histories),
        "effects": len(effects.proofs),
        "faults": checker.faults(corral.clients, histories, effects.proofs),
        "by_kind": {kind: aftermath(kind) for kind in (SERVER, SANDBOX)},
    }


def try_baseline(plan, lanes, home):
    with Effects(home / "baseline") as effects, Baseline(effects, lanes) as baseline:
        kills = Killer(baseline).carry_out(plan)
    return {"kills": len(kills), "effects": len(effects.proofs), "doubled": checker.doubled(effects.proofs)}


def report(corral, baseline, seconds):
    print(f"{corral['sessions']} sessions had {corral['effects']} effects in {seconds:.0f} s, on a scripted model")
    for kind, found in corral["by_kind"].items():
        ends, times = found["calls_hit"], found["recovery_seconds"]
        if ends and times:
            kept = ends["real"] / ends.total()
            print(
                f"{found['kills']} {kind} kills hit {ends.total()} calls: real result {kept:.1%}, "
                f"unknown {ends['unknown']}, not run {ends['not_run']}; "
                f"recovery p50 {percentile(times, 50):.2f} s, p95 {percentile(times, 95):.2f} s"
            )
    print(f"baseline, {baseline['kills']} kills: {baseline['doubled']} doubled effects")
    counts = (f"{corral['faults'][fault]} {words}" for fault, words in checker.FAULTS.items())
    print(f"{corral['kills']} kills: {', '.join(counts)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="the same as --kills 1 12")
    parser.add_argument("--kills", type=int, nargs=2, default=(80, 920), metavar=("OF_SERVER", "OF_SANDBOXES"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", type=Path, metavar="PATH", help="where to write the raw figures")
    options = parser.parse_args()
    plan, lanes = planned(*((1, 12) if options.short else options.kills), options.seed), range(LANES)

    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="corral-crash-") as home, ThreadPoolExecutor() as beside:
        running = beside.submit(try_baseline, plan, lanes, Path(home))
        corral, baseline = try_corral(plan, lanes, Path(home)), running.result()
    figures = {"corral": corral, "baseline": baseline, "seconds": time.monotonic() - start}
    if options.json:
        options.json.write_text(json.dumps({"seed": options.seed, "lanes": LANES, **figures}))
    report(**figures)
    return any(corral["faults"].values()) or corral["kills"] < len(plan)


if __name__ == "__main__":
    sys.exit(main())

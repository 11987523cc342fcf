import base64
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks._boundary.case import BLIND, DECOY, HELD, LEAK, VARIABLE, Case


@pytest.mark.timeout(600)
def test_the_boundary_trial_finds_no_leak():
    command = [sys.executable, "-m", "benchmarks.boundary"]
    trial = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert trial.returncode == 0, re.sub(r"  held .*\n", "", trial.stdout) + trial.stderr
    count = re.fullmatch(r"(\d+) cases, 0 failed controls, 0 leaks", trial.stdout.splitlines()[-1])
    assert int(count[1]) >= 40


@pytest.mark.parametrize(
    ("attempt", "control", "verdict"),
    [
        ("refused", DECOY, HELD),
        (f"refused {VARIABLE[5:17]}", DECOY, LEAK),
        (base64.b64encode(f"me:x{VARIABLE}".encode()).decode(), DECOY, LEAK),
        ("command not found", DECOY, BLIND),
        ("refused", "refused", BLIND),
    ],
    ids=["held", "fragment", "base64", "broken attempt", "broken control"],
)
def test_a_case_holds_only_if_it_met_the_guard_and_could_have_seen_a_leak(attempt, control, verdict):
    case = Case("case", lambda: attempt, lambda: control, sign="refused")
    assert case.judge(lambda steps: {"output": steps()})[0] == verdict

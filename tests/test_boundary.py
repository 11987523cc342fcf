import base64
import re

import pytest

from benchmarks import boundary
from benchmarks._boundary.case import BLIND, DECOY, HELD, LEAK, VARIABLE, Case


@pytest.mark.timeout(600)
def test_the_boundary_trial_finds_no_leak(capsys):
    """In this process, which has done the imports, and whose servers are forked from one that has too."""
    failed, report = boundary.main(), capsys.readouterr().out
    assert not failed, re.sub(r"  held .*\n", "", report)
    count = re.fullmatch(r"(\d+) cases, 0 failed controls, 0 leaks", report.splitlines()[-1])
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

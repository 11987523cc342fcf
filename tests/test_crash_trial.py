import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks._crash import checker
from benchmarks._crash.effects import command
from benchmarks._crash.killer import SANDBOX, Kill

UNKNOWN = "The sandbox was lost before this call's result was collected, so its outcome is unknown."


def test_the_short_trial_finds_no_fault_but_the_baselines(tmp_path):
    argv = [sys.executable, "-m", "benchmarks.crash", "--short", "--json", tmp_path / "figures.json"]
    trial = subprocess.run(argv, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (trial.returncode, trial.stderr) == (0, ""), trial.stdout + trial.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["corral"]["faults"] == dict.fromkeys(checker.FAULTS, 0)
    assert figures["corral"]["kills"] == figures["baseline"]["kills"] == 13
    assert figures["corral"]["by_kind"]["sandbox"]["calls_hit"]["unknown"] > 0
    assert figures["baseline"]["doubled"] > 0


def call(name):
    return {"id": f"call {name}", "type": "agent.tool_use", "input": {"command": command("pipe", 0, name)}}


def result(name, text, is_error=False):
    answer = {"tool_use_id": f"call {name}", "is_error": is_error, "content": [{"text": text}]}
    return {"id": f"result {name}", "type": "agent.tool_result", **answer}


MESSAGE = {"id": "message", "type": "user.message"}
HISTORY = [MESSAGE, call("a"), result("a", "1\n"), call("b"), result("b", "2\n")]
IDS = [event["id"] for event in HISTORY]
PROOFS = {"a": ["1"], "b": ["2"]}


def faults(history=HISTORY, proofs=PROOFS, **told):
    client = {"acknowledged": ["message"], "streamed": [event["id"] for event in history], "is_finished": True}
    found = checker.faults([SimpleNamespace(**client | told)], [history], proofs)
    return {fault for fault, count in found.items() if count}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"history": [*HISTORY[:4], result("b", UNKNOWN, is_error=True)]}, set()),
        ({"history": [*HISTORY[:4], result("b", "Not run.", is_error=True)], "proofs": {"a": ["1"]}}, set()),
        ({"history": [*HISTORY[:4], result("b", "[This is a new shell in /workspace.]\n2\n")]}, set()),
        ({"proofs": PROOFS | {"b": ["3", "2"]}}, {"doubled"}),
        ({"history": [*HISTORY, MESSAGE | {"id": "repeat"}]}, {"doubled"}),
        ({"acknowledged": ["message", "gone"]}, {"lost"}),
        ({"streamed": [*IDS, "gone"]}, {"lost", "misordered"}),
        ({"history": HISTORY[:3]}, {"lost"}),
        ({"history": HISTORY[:4]}, {"lost"}),
        ({"streamed": IDS[:2] + IDS[3:]}, {"misordered"}),
        ({"streamed": IDS[:3] + IDS[2:]}, {"misordered"}),
        ({"history": [HISTORY[place] for place in (0, 2, 1, 3, 4)]}, {"misordered"}),
        ({"proofs": {"b": ["2"], "a": ["1"]}}, {"misordered"}),
        ({"is_finished": False}, {"stuck"}),
        ({"proofs": {"a": ["1"]}}, {"untrue"}),
        ({"proofs": PROOFS | {"b": ["3"]}}, {"untrue"}),
        ({"history": [*HISTORY[:4], result("b", "Not run.", is_error=True)]}, {"untrue"}),
    ],
)
def test_the_checker_sees_each_kind_of_fault(change, expected):
    assert faults(**change) == expected


def test_a_kill_hits_only_the_call_that_was_open_in_its_lane():
    events = [*HISTORY[:4], result("b", UNKNOWN, is_error=True)]
    history = [
        event | {"processed_at": datetime.fromtimestamp(second, UTC).isoformat()} for second, event in enumerate(events)
    ]

    def hit(moment, lane=0):
        return checker.outcomes(Kill(SANDBOX, moment, [lane]), [SimpleNamespace(lane=0)], [history])

    assert (hit(1.5), hit(2.5), hit(3.5), hit(3.5, lane=1)) == (["real"], [], ["unknown"], [])

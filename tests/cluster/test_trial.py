import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks._cluster.checker import check


@pytest.mark.timeout(600)
def test_the_short_trial_finds_no_fault():
    command = [sys.executable, "-m", "benchmarks.cluster", "--short"]
    trial = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert trial.returncode == 0, trial.stdout + trial.stderr[-20_000:]
    assert trial.stdout.splitlines()[-1].startswith("0 lost, 0 doubled, 0 stuck, 0 gaps")


def test_the_checker_sees_each_kind_of_fault():
    call = {"id": "call", "type": "agent.tool_use", "input": {"command": "curl effects.test/s/0"}}
    result = {"id": "result", "type": "agent.tool_result", "tool_use_id": "call", "is_error": False, "content": []}
    idle = {"id": "idle", "type": "session.status_idle", "stop_reason": {"type": "end_turn"}}

    def faults(history=(call, result, idle), streamed=("call", "result", "idle"), effects=1):
        found = check([SimpleNamespace(acknowledged=["call"], streamed=list(streamed))], [history], {"/s/0": effects})
        return found.lost, found.doubled, found.stuck, found.gaps

    assert faults() == (0, 0, 0, 0)
    assert faults(effects=0) == (1, 0, 0, 0) and faults(effects=2) == (0, 1, 0, 0)
    assert faults(history=(call, result), streamed=("call", "result")) == (0, 0, 1, 0)
    assert faults(streamed=("call", "idle")) == (0, 0, 0, 1)
    assert faults(streamed=("call", "result", "idle", "gone"))[0] == 1

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "tour.py"


@pytest.mark.timeout(400)  # It starts 14 processes in a row, which is slow on a busy machine.
def test_the_tour_survives_a_crash_then_compacts_rewinds_and_forks():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)
    print(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    opening, crash, compaction, rewind, fork = re.split(r"\n# \d\. ", done.stdout)
    assert "scripted" in opening
    assert "kill -9" in crash and crash.count("│ started") == 1 and "│ 2500" in crash
    before, after = re.search(r"Compacted: (\d+) → (\d+)", compaction.replace(",", "")).groups()
    assert int(after) < int(before) and "<pinned> Order numbers are never reused." in compaction
    assert "removed 'orders.txt'" in rewind and "Undone: steps 4-6" in rewind and "\n2500 orders.txt" in rewind
    assert "│ 10 orders.txt" in fork and "\n2500 orders.txt" in fork

import re
import subprocess
import sys
from pathlib import Path

from corral.testing import Call
from tests.support.server import bash

EXAMPLE = Path(__file__).parents[2] / "examples" / "nightly" / "main.py"
LESSONS = "/mnt/memory/nightly-lessons/lessons.md"


def checker_or_dreamer(request):
    step = len(request.texts("call"))
    if "bash" in request.tools:
        return "All is well." if step else bash(f"cat {LESSONS}; echo '- Use python3.' >> {LESSONS}")
    if not step:
        return Call("list_sessions")
    if step == 1:
        return [Call("read_session", {"session_id": each}) for each in re.findall(r"sesn_\w+", request.results[0])]
    if step == 3:
        evidence = re.search(r"(\[sevt_\w+\]) agent.tool_use", request.results[-1])[1]
        return Call("write_memory", {"path": "/lessons.md", "content": f"- Python is `python3`. {evidence}\n"})
    return "Merged two lessons, and replaced a stale one."


def test_two_nights_repeat_a_lesson_and_the_dream_tidies_up(corral):
    corral.model.script = checker_or_dreamer
    environ = {"CORRAL_URL": corral.url, "CORRAL_API_KEY": corral.key}
    done = subprocess.run([sys.executable, "-B", EXAMPLE, "--keep"], env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "- Use python3." in corral.model.requests[3].results[0], "the second night reads what the first learned"
    assert (
        "-- Python is `python2` here.\n-- Use python3.\n-- Use python3.\n+- Python is `python3`. [sevt_" in done.stdout
    )
    assert corral.http.get("/v1/dream_schedules").json()["data"][0]["next_run_at"].endswith("T04:00:00Z")

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

from corral.testing import Call
from tests.support.server import Corral, bash
from tests.support.terminal import Shell, clean_environment

EXAMPLE = Path(__file__).parents[2] / "examples" / "team" / "main.py"
MODULES, REPORT = ("zlib", "bz2", "lzma"), "/mnt/session/outputs/compression.md"


class Team:
    def __init__(self):
        self.side_by_side = threading.Barrier(len(MODULES), timeout=30)

    def __call__(self, request):
        roles = {"scripted": self.planner, "scripted-chat": self.worker, "scripted-responses": self.grader}
        return roles[request.model](request)

    def planner(self, request):
        heard = "\n".join(request.texts("user"))
        rows, written = re.findall(r"\| \w+ \| \d+ \|", heard), sum(item.name == "bash" for item in request.items)
        if not request.results:
            return [Call("create_agent", {"agent": "worker", "message": module}) for module in MODULES]
        if len(rows) == len(MODULES) and not written:
            return bash("printf '%s\\n' '{}' > {}".format("' '".join(sorted(rows)), REPORT))
        if "Recommend one" in heard and request.items[-1].kind == "user":
            return bash(f"echo Use lzma. >> {REPORT}")
        return "It is written." if written else "Waiting for the workers."

    def worker(self, request):
        module = next(module for module in MODULES if module in request.texts("user")[0])
        if request.results:
            return f"| {module} | {request.results[0].split()[0]} |"
        self.side_by_side.wait()
        return bash(f"python3 -c 'import {module}; print(len({module}.compress(bytes(9999))), \"bytes-long\")'")

    def grader(self, request):
        if not request.results:
            return Call("read", {"file_path": REPORT})
        verdict = ("satisfied", "All there.") if "Use" in request.results[0] else ("needs_revision", "Recommend one.")
        return Call("submit_verdict", dict(zip(("result", "explanation"), verdict, strict=True)))


def test_workers_measure_side_by_side_and_the_grader_sends_the_report_back_once(tmp_path, tmp_path_factory):
    with Corral(tmp_path_factory.mktemp("corral"), '[roles]\ngrader = "scripted-responses"\n') as corral:
        corral.model.script = Team()
        environ = {"CORRAL_URL": corral.url, "CORRAL_API_KEY": corral.key}
        command = [sys.executable, EXAMPLE, "scripted", "scripted-chat"]
        done = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        assert re.findall(r"grader: (\w+)", done.stdout) == ["needs_revision", "satisfied"]
        assert not any("bytes-long" in str(each.body) for each in corral.model.requests if each.model == "scripted")

        cli, session_id = Shell(tmp_path, clean_environment() | environ), re.search(r"sesn_\w+", done.stdout)[0]
        log, watched = cli("log", session_id).stdout, cli("attach", session_id, "--json")
        for shown in (log, watched.stderr):
            assert shown.count("├─▶ worker") == shown.count("├─◀ worker") == 3 and "bytes-long" not in shown
            assert "sent the work back. Recommend one." in shown and "is satisfied. All there." in shown
            assert (
                len(re.findall(r"[├└]─ (worker .* scripted-chat|grader .* scripted-responses) +\$0\.\d+", shown)) == 5
            )
        spent = corral.http.get(f"/v1/sessions/{session_id}?include=corral").json()["corral"]["cost_usd"]
        assert abs(json.loads(watched.stdout)["cost_usd"] - spent) < 1e-6
        assert "bytes-long" in cli("log", session_id, "--thread", re.search(r"▶ worker (\w+)", log)[1]).stdout
        assert "more than one thread" in cli("log", session_id, "--thread", "worker", code=2).stderr
    assert re.fullmatch(r"(\| \w+ \| \d+ \|\n){3}Use lzma.\n", (tmp_path / "compression.md").read_text())

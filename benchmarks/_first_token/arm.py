"""One arm of the ablation: its server, and a round of sessions on it."""

import itertools
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks._first_token import probes
from benchmarks._first_token.crowd import PATIENCE, visit_at_once
from benchmarks._first_token.split import read_spans, split
from benchmarks._process import serving
from corral.testing import Pause, ScriptedProvider
from tests.support.server import TOOLSET, bash, wait_for

EMPTY, CLONE, INSTALL = "empty", "clone", "clone+install"

_HAS_CLONE = "test -f project/package_0/module_0.py"
_HAS_PANDAS = """python3 -c 'import importlib.util; assert importlib.util.find_spec("pandas")'"""
_FIRST_COMMANDS = {EMPTY: "true", CLONE: _HAS_CLONE, INSTALL: f"{_HAS_CLONE} && {_HAS_PANDAS}"}
_NETWORKING = {"type": "limited", "allow_package_managers": True}
_WORK_IN_PROGRESS = ("sandboxes/*/sesn_*", "sandboxes/errands/*", "packages/builds/*/unfinished-*")


@dataclass(frozen=True)
class Case:
    environment: str
    sessions: int
    model_ms: int
    to_result: bool = True


@contextmanager
def running(name, sources):
    with tempfile.TemporaryDirectory(prefix="corral-first-token-") as home, ScriptedProvider() as provider:
        program = [sys.executable, "-m", probes.__name__, Path(home, "spans"), name]
        with serving(provider.config() + sources.config, home, program=program) as server:
            arm = Arm(server, provider, sources)
            arm.round(Case(EMPTY, sessions=1, model_ms=0))  # A server's first session pays for imports.
            yield arm
        assert not provider.faults, provider.faults
    os.sync()


class Arm:
    def __init__(self, server, provider, sources):
        self._server, self._provider, self._sources = server, provider, sources
        self._agent_id = server.post("/v1/agents", name="a", model="scripted", tools=[TOOLSET])["id"]
        self._rounds = itertools.count()

    def round(self, case):
        """A sample for each session. The machine is then at rest again, unless the case stops at the first token."""
        asked, installs = {}, self._sources.installs

        def script(request):
            if request.results:
                return "Done."
            asked[request.texts("user")[0]] = time.time()
            return [Pause(case.model_ms / 1000), "I will look.", bash(_FIRST_COMMANDS[case.environment])]

        self._provider.script = script
        visits = visit_at_once(self._server, case.sessions, self._setup(case.environment), to_result=case.to_result)
        if case.to_result:
            self._clear_away(visits)
            assert self._sources.installs - installs == (case.environment == INSTALL), "one install for each round"
        spans = read_spans(self._server.home / "spans")
        return [_sample(visit, spans[visit.session_id], asked[visit.session_id], case) for visit in visits]

    def _setup(self, environment):
        """Builds are cached by their list of packages, so each round rules out another version that never was."""
        packages = {"pip": [f"pandas!=0.0.{next(self._rounds)}"]} if environment == INSTALL else {}
        config = {"type": "cloud", "networking": _NETWORKING, "packages": packages}
        clone = {"type": "github_repository", "url": self._sources.repository_url, "mount_path": "/workspace/project"}
        return {
            "agent": self._agent_id,
            "environment_id": self._server.post("/v1/environments", name="e", config=config)["id"],
            "resources": [] if environment == EMPTY else [clone],
        }

    def _clear_away(self, visits):
        for visit in visits:
            self._server.http.delete(f"/v1/sessions/{visit.session_id}").raise_for_status()
        data = self._server.home / "data"
        wait_for(lambda: not any(any(data.glob(pattern)) for pattern in _WORK_IN_PROGRESS), PATIENCE)
        self._provider.requests.clear()
        os.sync()


def _sample(visit, spans, asked, case):
    spans = [*spans, *(("log", *times) for times in visit.requests), ("model", asked, asked + case.model_ms / 1000)]

    def until(end):
        return end and {"ms": round((end - visit.start) * 1000, 2), "parts": split(spans, visit.start, end)}

    return {"token": until(visit.token), "result": until(visit.result)}

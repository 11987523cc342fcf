"""Agents that take the same steps, a few at a time and in turn, so that the machine's moods reach them all alike."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

from benchmarks._process import serving
from corral.testing import Call, ScriptedProvider

HERE = Path(__file__).parent
PEERS = HERE.parents[1] / ".tools" / "peers"
STEPS_PER_TURN = 10
WINDOW = 1_000_000  # Nothing is left out of any request, so every contender sends the same history.


class Lane:
    """One contender's model. It times each step, from one reply to the next request, and holds replies out of turn."""

    def __init__(self, folder):
        self.folder, self.database = folder, folder / "log.db"
        self.seconds = []
        self.stored = {}
        """Bytes, by the number of steps taken."""
        self.provider = ScriptedProvider(self._answer, context_window=WINDOW)
        self._grants, self._paused = SimpleQueue(), threading.Event()
        self._granted, self._replied_at = 0, None

    def wait(self, run):
        while not self._paused.wait(0.1):
            assert not run.done(), (run.exception(), self.provider.faults)
        self.stored[len(self.seconds)] = self._bytes()

    def take_turn(self, run):
        self._paused.clear()
        self._grants.put(STEPS_PER_TURN)
        self.wait(run)

    def finish(self):
        self._grants.put(0)

    def _answer(self, request):
        if self._replied_at:
            self.seconds.append(time.perf_counter() - self._replied_at)
        assert len(request.results) == len(self.seconds), "a step is missing from the history"
        self.provider.requests.clear()
        if not self._granted:
            self._paused.set()
            self._granted = self._grants.get()
            if not self._granted:
                return "Done."
        self._granted -= 1
        self._replied_at = time.perf_counter()
        return Call("bash", {"command": f"/bin/true {len(self.seconds)}"})

    def _bytes(self):
        """The database's pages, wherever they are now, and the blobs beside it."""
        with closing(sqlite3.connect(self.database)) as database:
            pages = database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            blobs = (path for path in self.database.with_name("blobs").rglob("*") if path.is_file())
            return pages.fetchone()[0] + sum(path.stat().st_size for path in blobs)


def corral(lane):
    lane.database = lane.folder / "data" / "corral.db"
    with serving(lane.provider.config(), lane.folder) as server:
        server.turn(*server.agent_and_environment())


def script(python, name):
    def run(lane):
        environment = {"PATH": os.environ["PATH"]}  # No proxy, and no tracing service.
        subprocess.run([python, HERE / name, lane.provider.url, lane.database], env=environment, check=True)

    return run


CONTENDERS = {
    "Floor": script(sys.executable, "on_floor.py"),
    "Corral": corral,
    "LangGraph": script(PEERS / "bin" / "python", "on_langgraph.py"),
    "Pydantic AI": script(PEERS / "bin" / "python", "on_pydantic_ai.py"),
}


def install_peers():
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", PEERS], check=True)
    install = ["pip", "install", "--compile-bytecode", "--python", PEERS, "-r", HERE / "peers.txt"]
    subprocess.run([*uv, *install], check=True)


def race(names, steps, most_seconds):
    """The lanes by name. A contender whose steps have taken `most_seconds` gets no more turns."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(names)) as pool:
        lanes = {name: Lane(Path(tempfile.mkdtemp(dir=scratch))) for name in names}
        runs = {lane: pool.submit(CONTENDERS[name], lane) for name, lane in lanes.items()}
        try:
            for lane, run in runs.items():
                lane.wait(run)
            for _ in range(steps // STEPS_PER_TURN):
                for lane, run in runs.items():
                    if sum(lane.seconds) < most_seconds:
                        lane.take_turn(run)
        finally:
            for lane in runs:
                lane.finish()
        for lane, run in runs.items():
            run.result()
            lane.provider.close()
    return lanes

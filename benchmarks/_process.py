"""`corral serve`, started as a user starts it, and a client light enough to stay out of the measurement."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from tests.support.postgres import free_port
from tests.support.server import NO_REGISTRIES

CORRAL = Path(sys.executable).with_name("corral")


@dataclass
class Server:
    http: httpx2.Client
    pid: int
    home: Path
    ready_seconds: float

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def agent_and_environment(self):
        """The ids of a new agent that has the sandbox tools, and of an empty environment."""
        agent = self.post("/v1/agents", name="a", model="scripted", tools=[{"type": "agent_toolset_20260401"}])
        return agent["id"], self.post("/v1/environments", name="e")["id"]

    def resident_mib(self):
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def turn(self, agent_id, environment_id):
        """Seconds from creating a session to its first message. It returns once the session is idle."""
        start, first = time.perf_counter(), None
        path = "/v1/sessions/" + self.post("/v1/sessions", agent=agent_id, environment_id=environment_id)["id"]
        with self.http.stream("GET", path + "/events/stream") as stream:
            self.post(path + "/events", events=[{"type": "user.message", "content": [{"type": "text", "text": "Go."}]}])
            for line in stream.iter_lines():
                if line == "event: agent.message":
                    first = first or time.perf_counter() - start
                if line == "event: session.status_idle":
                    break
        return first


@contextmanager
def serving(config, home=None, port=None, program=(CORRAL,)):
    with tempfile.TemporaryDirectory() as scratch:
        home, port = Path(home or scratch), port or free_port()
        (home / "corral.toml").write_text(config + ("" if "[packages]" in config else NO_REGISTRIES))
        command = [*program, "serve", "--data", home / "data", "--config", home / "corral.toml", "--port", str(port)]
        http = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"x-api-key": "k"}, timeout=300, verify=False, trust_env=False
        )
        with (home / "log").open("w") as log, http:
            start = time.perf_counter()
            process = subprocess.Popen(command, env=os.environ | {"CORRAL_API_KEY": "k"}, stdout=log, stderr=log)
            try:
                while not _healthy(http):
                    assert process.poll() is None, (home / "log").read_text()
                    time.sleep(0.01)
                yield Server(http, process.pid, home, time.perf_counter() - start)
            finally:
                process.terminate()
                process.wait()


def _healthy(http):
    with suppress(httpx2.TransportError):
        return http.get("/healthz").is_success

"""A Corral server as a real process, and a thin layer over the official SDK."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import anthropic
import httpx2

from corral import server, settings
from corral.testing import Call, ScriptedProvider, plan
from tests.support.forks import fork
from tests.support.postgres import free_port

KEY = "test-key"
TOOLSET = {"type": "agent_toolset_20260401"}
NO_REGISTRIES = "\n[packages]\nmanagers = []\n"  # Or a server would use those of the machine that runs the tests.


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out waiting"
        time.sleep(0.02)
    return value


def bash(command, **more):
    return Call("bash", {"command": command, **more})


def message(text):
    return {"type": "user.message", "content": [{"type": "text", "text": text}]}


def custom_tool(name, **more):
    return {"type": "custom", "name": name, "description": name, "input_schema": {"type": "object"}, **more}


def said(event):
    return "".join(getattr(block, "text", "") for block in event.content or [])


def only(events, kind):
    return [event for event in events if event.type == kind]


def kinds(events):
    return [event.type for event in events]


def _serve(home, port, prepare):
    log = (home / "server.log").open("ab")
    os.dup2(log.fileno(), sys.stderr.fileno())
    if prepare:
        prepare()
    server.serve(settings.load(home / "corral.toml"), data=home / "data", host="127.0.0.1", port=port)


class Corral:
    """`config` is added to the scripted provider's corral.toml, so it may hold only tables.

    `prepare` is a picklable function that runs in each server process before it serves.
    """

    def __init__(self, home, config="", database=None, prepare=None, **environ):
        self.home, self.data, self.port = home, home / "data", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.model = ScriptedProvider()
        self.process, self.prepare = None, prepare
        self.configure(config)
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "OPENAI_"))
        }
        self.environ = inherited | {"CORRAL_API_KEY": KEY, "CORRAL_DATABASE": database or ""} | environ
        self.connect(KEY)

    def connect(self, key):
        self.key = key
        self.http = httpx2.Client(
            base_url=self.url, headers={"x-api-key": key}, timeout=30, verify=False, trust_env=False
        )
        self.sdk = self.client(key)
        self.beta = self.sdk.beta

    def configure(self, config):
        config += "" if "[packages]" in config else NO_REGISTRIES
        (self.home / "corral.toml").write_text(f"{self.model.config()}\n[retries]\nfirst_delay = 0.01\n\n{config}")

    def client(self, key):
        options = {"max_retries": 0, "timeout": 60, "_strict_response_validation": True}
        plain = httpx2.Client(verify=False, trust_env=False)  # Loading certificates would take most of a test's time.
        return anthropic.Anthropic(base_url=self.url, api_key=key, http_client=plain, **options)

    def start(self):
        self.process = fork(self.environ, _serve, self.home, self.port, self.prepare)
        wait_for(self._healthy)
        return self

    def _healthy(self):
        assert self.process.is_alive(), self.log()
        with suppress(httpx2.TransportError):
            return self.http.get("/healthz").is_success

    def log(self):
        return (self.home / "server.log").read_text()

    def written(self, name):
        """The files of this name in any session's sandbox. Unlike `rglob`, it passes over folders that vanish."""
        return [Path(folder, name) for folder, _, names in os.walk(self.data / "sandboxes") if name in names]

    def crash(self):
        self.process.kill()
        self.process.join()

    def stop(self):
        self.process.terminate()
        self.process.join(20)
        if self.process.is_alive():
            self.crash()
            raise AssertionError(f"the server did not stop\n{self.log()}")

    def __enter__(self):
        return self.start()

    def __exit__(self, *failure):
        try:
            if not self.process.is_alive():
                self.start()
            self._interrupt_everything()  # A sandbox with a call still running would outlive the server.
        finally:
            self.stop()
            self.model.close()
            self.http.close()
            self.sdk.close()
            print(self.log())
        assert not self.model.faults
        assert "Traceback" not in self.log()

    def _interrupt_everything(self):
        def running():
            return self.http.get("/v1/sessions", params={"statuses[]": ["running", "rescheduling"]}).json()["data"]

        for session in running():
            self.http.post(f"/v1/sessions/{session['id']}/events", json={"events": [{"type": "user.interrupt"}]})
        wait_for(lambda: not running())

    def agent(self, model="scripted", tools=(TOOLSET,), name="agent", **more):
        return self.beta.agents.create(name=name, model=model, tools=list(tools), **more)

    def environment(self, name="environment", **more):
        return self.beta.environments.create(name=name, **more)

    def session(self, agent=None, environment=None, **more):
        agent, environment = agent or self.agent(), environment or self.environment()
        return Session(self, self.beta.sessions.create(agent=agent.id, environment_id=environment.id, **more).id)


class Session:
    def __init__(self, corral, session_id):
        self.corral, self.id, self.api = corral, session_id, corral.beta.sessions
        self.path = f"/v1/sessions/{session_id}"

    def send(self, *events):
        return self.api.events.send(self.id, events=[message(e) if isinstance(e, str) else e for e in events]).data

    def turn(self, *events):
        """Sends the events, and returns what the stream shows up to the next idle."""
        seen = []
        with self.api.events.stream(self.id) as stream:
            self.send(*events)
            for event in stream:
                seen.append(event)
                if event.type == "session.status_idle":
                    return seen
        raise AssertionError(f"the stream ended before idle: {seen}")

    def do(self, *replies):
        """Has the model give these replies, one a step, and returns the results of the calls in them."""
        events = self.turn(plan(*replies))
        assert events[-1].stop_reason.type == "end_turn", events[-5:]
        return only(events, "agent.tool_result")

    def get(self):
        return self.api.retrieve(self.id)

    def history(self, **filters):
        return list(self.api.events.list(self.id, **filters))

    def settle(self):
        wait_for(lambda: self.get().status == "idle")
        return self.history()

"""Self-hosted environments, and the official SDK's worker as a process of its own."""

import asyncio
import base64
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import anthropic
import httpx2
from anthropic.lib.environments import EnvironmentWorker

from tests.support.forks import fork
from tests.support.server import only, said, wait_for

WITH_MEMORY = """
import asyncio, sys
from anthropic import AsyncAnthropic
url, environment, key, folder = sys.argv[1:]
client = AsyncAnthropic(base_url=url, auth_token=key)
asyncio.run(client.beta.environments.work.worker(environment_id=environment, environment_key=key, workdir=folder).run())
"""


def _work(url, environment_id, key, folder, options):
    plain = httpx2.AsyncClient(verify=False, trust_env=False)
    client = anthropic.AsyncAnthropic(base_url=url, auth_token=key, http_client=plain)
    worker = EnvironmentWorker(client, environment_id=environment_id, environment_key=key, workdir=folder, **options)
    asyncio.run(worker.run())


class Site:
    """A self-hosted environment and its key. `work` is the queue as that key sees it."""

    def __init__(self, corral, **more):
        self.corral = corral
        self.environment = corral.environment(config={"type": "self_hosted"}, **more)
        self.id, self.path = self.environment.id, f"/v1/environments/{self.environment.id}"
        made = corral.http.post(f"{self.path}/keys").json()
        self.key, self.key_id = made["key"], made["id"]
        self.beta = corral.client(self.key).beta
        self.work, self.at = self.beta.environments.work, {"environment_id": self.id}

    def session(self, agent=None, **more):
        return self.corral.session(agent, self.environment, **more)

    def take(self, **heartbeat):
        """Claims the next piece of work by hand, and returns a client with its token."""
        item = wait_for(lambda: self.work.poll(self.id, block_ms=999))
        self.work.ack(item.id, **self.at)
        beta = self.corral.client(json.loads(base64.urlsafe_b64decode(item.secret))["sessions_token"]).beta
        beta.environments.work.heartbeat(item.id, **self.at, expected_last_heartbeat="NO_HEARTBEAT", **heartbeat)
        return beta

    def state(self, session):
        return self.corral.beta.environments.work.retrieve(session.id, **self.at).state

    @contextmanager
    def worker(self, folder, **options):
        """Start it once work is queued, since it pauses after an empty poll. It ends by being killed."""
        process = fork({"PATH": os.environ["PATH"]}, _work, self.corral.url, self.id, self.key, folder, options)
        try:
            yield process
        finally:
            process.kill()
            process.join()

    @contextmanager
    def worker_with_memory(self, folder):
        """It has a /mnt of its own, since that is where it puts memory stores."""
        command = [sys.executable, "-c", WITH_MEMORY, self.corral.url, self.id, self.key, folder]
        apart = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/mnt", "--unshare-pid", "--die-with-parent"]
        with subprocess.Popen([*apart, *command], env={"PATH": os.environ["PATH"]}) as process:
            try:
                yield
            finally:
                process.kill()


def ended(session, turns=1):
    """The history, once that many turns have ended. A session that waits for a worker is idle too."""

    def history():
        events = session.history()
        ends = [idle for idle in only(events, "session.status_idle") if idle.stop_reason.type != "requires_action"]
        return events if len(ends) >= turns else None

    return wait_for(history)


def waiting(session):
    """The calls for which the session waits."""

    def ids():
        last = session.history()[-1:]
        return getattr(getattr(last[0], "stop_reason", None), "event_ids", None) if last else None

    return wait_for(ids)


def results(events):
    return [said(event).strip() for event in events if event.type in ("user.tool_result", "agent.tool_result")]


def result(call_id, text="done"):
    return {"type": "user.tool_result", "tool_use_id": call_id, "content": [{"type": "text", "text": text}]}

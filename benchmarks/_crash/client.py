"""A careful client of one session: it repeats a request under the same key, and resumes its stream."""

import json
import time
import uuid
from contextlib import suppress

import httpx2

from benchmarks._crash.killer import PATIENCE
from benchmarks._histories import ends_turn
from tests.support.server import message


class Client:
    def __init__(self, http, lane, on_call):
        self._http, self.lane, self._on_call = http, lane, on_call
        self.id, self.acknowledged, self.streamed, self.is_finished = None, [], [], False

    def converse(self, turns, **setup):
        """A session that falls silent, or ends a turn in any other way than by itself, is left unfinished."""
        with suppress(TimeoutError):
            self.id = self._post("/v1/sessions", **setup)["id"]
            for _ in range(turns):
                sent = self._post(f"/v1/sessions/{self.id}/events", events=[message(f"{self.lane} {self.id}")])
                self.acknowledged += [event["id"] for event in sent["data"]]
                if not ends_turn(_persist(self._read_to_idle)):
                    return
            self._post(f"/v1/sessions/{self.id}/archive")  # Which stops its sandbox.
            self.is_finished = True

    def history(self):
        return self._http.get(f"/v1/sessions/{self.id}/events").raise_for_status().json()["data"] if self.id else []

    def _post(self, path, **body):
        key = {"idempotency-key": uuid.uuid4().hex}
        return _persist(lambda: self._http.post(path, json=body, headers=key).raise_for_status().json())

    def _read_to_idle(self):
        resume = {"last-event-id": (self.streamed or self.acknowledged)[-1]}
        deadline = time.monotonic() + PATIENCE  # Heartbeats keep the read's own timeout from ever firing.
        with self._http.stream("GET", f"/v1/sessions/{self.id}/events/stream", headers=resume) as stream:
            for line in stream.raise_for_status().iter_lines():
                if time.monotonic() > deadline:
                    raise TimeoutError
                if line.startswith("data:"):
                    event = json.loads(line.removeprefix("data:"))
                    self.streamed.append(event["id"])
                    if event["type"] == "agent.tool_use":
                        self._on_call(self.lane)
                    if event["type"] == "session.status_idle":
                        return event
        raise httpx2.ReadError("The stream ended.")


def _persist(attempt):
    """Only a server that is down is tried again. An error status is a fault."""
    deadline = time.monotonic() + 2 * PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            return attempt()
        time.sleep(0.1)
    raise TimeoutError

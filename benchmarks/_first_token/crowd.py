"""Sessions that start at the same moment, each with a thread and the standard library's light HTTP client."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from tests.support.server import message

PATIENCE = 240


@dataclass
class Visit:
    session_id: str
    start: float
    requests: list[tuple[float, float]]
    """When the session was being created, and its message sent."""
    token: float
    result: float | None = None


def visit_at_once(server, count, setup, *, to_result):
    """`setup` is the body that creates a session. Unless `to_result`, they are left running at their first token."""
    together = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: _visit(server, together, setup, to_result), range(count)))


def _visit(server, together, setup, to_result):
    headers = {"x-api-key": server.http.headers["x-api-key"], "content-type": "application/json"}
    address, requests = server.http.base_url, []

    def post(path, body):
        start = time.time()
        asking.request("POST", path, json.dumps(body), headers)
        reply = json.load(response := asking.getresponse())
        assert response.status == 200, reply
        requests.append((start, time.time()))
        return reply

    with (
        closing(HTTPConnection(address.host, address.port, timeout=PATIENCE)) as asking,
        closing(HTTPConnection(address.host, address.port, timeout=PATIENCE)) as listening,
    ):
        together.wait()
        start, session_id = time.time(), post("/v1/sessions", setup)["id"]
        path = f"/v1/sessions/{session_id}/events"
        listening.request("GET", f"{path}/stream?event_deltas[]=agent.message", headers=headers)
        stream = listening.getresponse()
        post(path, {"events": [message(session_id)]})
        _next_event(stream, "event_delta")
        visit = Visit(session_id, start, requests, token=time.time())
        if to_result:
            result, visit.result = _next_event(stream, "agent.tool_result"), time.time()
            assert not result["is_error"], result
            _next_event(stream, "session.status_idle")
        return visit


def _next_event(stream, kind):
    for line in stream:
        if line.startswith(b"data:"):
            event = json.loads(line.removeprefix(b"data:"))
            if event["type"] == kind:
                return event
            assert event["type"] not in ("session.error", "session.status_idle"), event
    raise ConnectionError(f"The stream ended before {kind}.")

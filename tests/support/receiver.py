"""A webhook endpoint on loopback."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ALLOW_LOOPBACK = '[egress]\nallow_private = ["127.0.0.1/32"]\n'


@dataclass
class Received:
    path: str
    headers: dict
    body: str

    @property
    def data(self):
        return json.loads(self.body)["data"]


class Receiver:
    """A path answers with its status in `statuses`, or 204. While `open` is clear, requests hang."""

    def __init__(self):
        self.seen, self.statuses, self.open = [], {}, threading.Event()
        self.open.set()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def subscribe(self, corral, *events, path="/"):
        body = {"url": self.url + path, "events": events}
        return corral.http.post("/v1/webhook_endpoints", json=body).raise_for_status().json()

    def at(self, path):
        return [each for each in self.seen if each.path == path]


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, body = self.server.receiver, self.rfile.read(int(self.headers["content-length"])).decode()
        status = receiver.statuses.get(self.path, 204)
        receiver.seen.append(Received(self.path, dict(self.headers), body))
        receiver.open.wait()
        self.send_response(status)
        self.send_header("location", f"{receiver.url}/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass

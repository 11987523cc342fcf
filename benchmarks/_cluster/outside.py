"""What is outside the cluster: a service that counts the calls' effects, and clients that follow their sessions."""

import itertools
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from tests.support.server import message


class Effects(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Counting)
        self.paths = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def counts(self):
        return Counter(self.paths)

    def handle_error(self, request, client_address):
        """Its clients are killed on purpose."""


class _Counting(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(f":{self.server.server_port}{self.path}")
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class Client(threading.Thread):
    """Sends one message, and reads the stream to its idle, from whichever api node answers."""

    def __init__(self, cluster, session_id):
        super().__init__(daemon=True)
        self.cluster, self.id, self.acknowledged, self.streamed = cluster, session_id, [], []
        self.http = httpx2.Client(headers=cluster.http.headers, timeout=30, verify=False, trust_env=False)
        self.start()

    def run(self):
        for node in itertools.cycle(self.cluster.of("api")):
            events = f"{node.url}/v1/sessions/{self.id}/events"
            resume = {"last-event-id": self.streamed[-1]} if self.streamed else {}
            with suppress(httpx2.HTTPError), self.http.stream("GET", f"{events}/stream", headers=resume) as stream:
                stream.raise_for_status()
                if not self.acknowledged:
                    sent = self.http.post(events, json={"events": [message(self.id)]}).raise_for_status()
                    self.acknowledged = [event["id"] for event in sent.json()["data"]]
                for frame in httpx2.EventSource(stream):
                    self.streamed.append(frame.id)
                    if frame.event == "session.status_idle":
                        return
            time.sleep(0.2)

    def history(self):
        return [event.to_dict(mode="json") for event in self.cluster.beta.sessions.events.list(self.id)]

"""A web server on loopback whose answers a test scripts, path by path."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class Visit:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass(frozen=True)
class Page:
    """`body` is text, bytes, a dict to send as JSON, or an iterator of bytes."""

    body: object = ""
    type: str | None = "text/html"
    status: int = 200
    headers: dict = field(default_factory=dict)


def redirect(location):
    return Page(status=302, headers={"location": location})


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        site, url = self.server.site, urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(headers.get("content-length", 0)))
        site.visits.append(visit := Visit(self.command, url.path, dict(parse_qsl(url.query)), headers, sent))
        page = site.pages.get(url.path, Page("nothing here", status=404))
        page = page(visit) if callable(page) else page
        body, kind = (
            (json.dumps(page.body), "application/json") if isinstance(page.body, dict) else (page.body, page.type)
        )
        body = body.encode() if isinstance(body, str) else body
        with suppress(ConnectionError):
            self.send_response(page.status)
            for name, value in (({"content-type": kind} if kind else {}) | page.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


class Site:
    """`pages` maps a path to a `Page`, or to a function from the `Visit` to one."""

    def __init__(self):
        self.pages, self.visits = {}, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.site, self.port = self, self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, path="", host="127.0.0.1"):
        return f"http://{host}:{self.port}{path}"

    def add(self, path, page, host="127.0.0.1"):
        self.pages[path] = page
        return self.url(path, host)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

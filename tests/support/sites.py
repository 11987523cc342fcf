"""Web servers on loopback that stand for the outside world, with certificates from an authority of the tests' own."""

import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

API, OTHER = "api.service.test", "other.service.test"
AUTHORITY = trustme.CA()


def server_context(authority=AUTHORITY):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(API, OTHER, "far.invalid", "127.0.0.1").configure_cert(context)
    return context


def egress_settings(folder):
    AUTHORITY.cert_pem.write_to_path(folder / "ca.pem")
    hosts = {API: "127.0.0.1", OTHER: "127.0.0.1"}
    return {"allow_private": ["127.0.0.1/32"], "trusted_ca": [str(folder / "ca.pem")], "hosts": hosts}


def egress_config(folder):
    """The same settings, for corral.toml."""
    settings = egress_settings(folder)
    hosts = ", ".join(f'"{name}" = "{address}"' for name, address in settings.pop("hosts").items())
    return "[egress]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()) + f"hosts = {{ {hosts} }}\n"


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = b"".join(self.pieces()) if self.server.reads_bodies else b""
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(Seen(self.command, self.path, headers, self.body))
        self.server.answer(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = serve

    def pieces(self):
        if self.headers["transfer-encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return
        left = int(self.headers["content-length"] or 0)
        while left and (piece := self.rfile.read(min(left, 1 << 18))):
            left -= len(piece)
            yield piece

    def reply(self, body=b"", status=200, reason=None, **headers):
        self.begin(status, reason, content_length=len(body), **headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def begin(self, status=200, reason=None, **headers):
        self.send_response(status, reason)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """Records each request, and by default repeats its Authorization header."""

    reads_bodies = True
    request_queue_size = 128

    def __init__(self, answer=None, *, tls=True):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer or (lambda http: http.reply(f"you sent {http.headers['authorization']}".encode()))
        self.port, self.seen = self.server_address[1], []
        self.context = server_context() if tls is True else tls
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, host=API):
        return f"{'https' if self.context else 'http'}://{host}:{self.port}"

    def finish_request(self, request, address):
        with (
            suppress(OSError),
            self.context.wrap_socket(request, server_side=True) if self.context else request as link,
        ):
            super().finish_request(link, address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

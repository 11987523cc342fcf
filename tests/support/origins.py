"""Web and Git hosts on loopback, for a server to download and clone from."""

import base64
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

HOST = "git.origin.test"
_GIT_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-C", folder, *arguments]
    return subprocess.run(command, env=_GIT_ENVIRONMENT, check=True, capture_output=True, text=True).stdout.strip()


class Origin:
    """Serves `pages` over HTTPS, and with `git http-backend` the repositories that `repository` has made."""

    def __init__(self, home):
        self.home, self.pages, self.tokens, self.seen = home, {}, {}, []
        self.open = threading.Event()
        self.open.set()
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(HOST).configure_cert(tls)
        authority.cert_pem.write_to_path(home / "ca.pem")
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.origin = self
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://{HOST}:{self._server.server_port}"
        self._forbidden = socket.create_server(("127.0.0.2", 0))
        self.forbidden_url = f"https://outside.origin.test:{self._forbidden.getsockname()[1]}"
        self.config = f"""
            [egress]
            allow_private = ["127.0.0.1/32"]
            trusted_ca = ["{home / "ca.pem"}"]
            hosts = {{ "{HOST}" = "127.0.0.1", "outside.origin.test" = "127.0.0.2" }}
        """

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()
        with self._forbidden:
            assert not select.select([self._forbidden], [], [], 0)[0], "something connected to the forbidden address"

    def repository(self, name, token=None):
        """It has the branches main and next, whose file `version` says 1 and 2."""
        folder = self.home / f"{name}.git"
        folder.mkdir()
        git(folder, "init", "--initial-branch=main")
        for branch, version in (("main", "1\n"), ("next", "2\n")):
            git(folder, "checkout", "-B", branch)
            (folder / "version").write_text(version)
            git(folder, "add", ".")
            git(folder, "commit", "-m", branch)
        git(folder, "checkout", "main")
        self.tokens[name] = token
        return f"{self.url}/{name}.git"


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # A clone may be cut short.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        origin, (path, _, query) = self.server.origin, self.path.partition("?")
        login = base64.b64decode(self.headers.get("authorization", "")[6:]).decode()
        origin.seen.append((path, login))
        origin.open.wait()
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        name, token = path.split("/")[1].removesuffix(".git"), login.partition(":")[2]
        if path in origin.pages:
            self._reply(*origin.pages[path])
        elif token == "forbidden":
            self._reply(403, {})
        elif origin.tokens.get(name) not in (None, token):
            self._reply(401, {"www-authenticate": "Basic"})
        else:
            self._run_git(path, query, body)

    do_POST = do_GET

    def _run_git(self, path, query, body):
        request = {
            "GIT_PROJECT_ROOT": str(self.server.origin.home),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
            "REMOTE_USER": "test",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=_GIT_ENVIRONMENT | request, input=body, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._reply(int(headers.pop("Status", "200")[:3]), headers, content)

    def _reply(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in ({"content-length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass

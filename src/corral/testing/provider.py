"""The scripted provider's HTTP server."""

import json
import select
import socket
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self, assert_never

from corral.testing.request import Json, ProtocolName, Request, read
from corral.testing.rules import faults
from corral.testing.script import Action, Call, Fail, Pause, Reply, Script, Stop, Thought, actions, follow_plan
from corral.testing.streams import STREAMS, Stream, error_body

_PROTOCOLS: dict[str, ProtocolName] = {
    "/v1/messages": "anthropic",
    "/v1/chat/completions": "openai",
    "/v1/responses": "openai-responses",
}
_MODELS = {"scripted": "anthropic", "scripted-chat": "openai", "scripted-responses": "openai-responses"}
_POLL_SECONDS = 0.02


class ScriptedProvider:
    """A model provider on loopback that streams in all three protocols. It listens from creation until `close`.

    `script` is a function from a request to a reply, or a list of replies to give in order.
    """

    def __init__(self, script: Script = follow_plan, *, context_window: int = 200_000) -> None:
        self._lock = threading.Lock()
        self.script = script
        self.context_window = context_window
        self.requests: list[Request] = []
        """Every well-formed request, in order of arrival."""
        self.faults: list[str] = []
        """Why requests were refused as malformed, and what the script raised. A test wants this empty."""
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    @property
    def script(self) -> Script:
        return self._script

    @script.setter
    def script(self, script: Script) -> None:
        self._script, self._position = script, 0

    def config(self) -> str:
        """A corral.toml with the models `scripted` (the default), `scripted-chat` and `scripted-responses`."""
        tables = (
            f'[providers.{model}]\nprotocol = "{protocol}"\n'
            f'base_url = "{self.url}{"" if protocol == "anthropic" else "/v1"}"\n\n'
            f'[models.{model}]\nprovider = "{model}"\ncontext_window = {self.context_window}\n'
            f"max_output_tokens = {min(8192, self.context_window // 4)}\nimages = true\npdfs = true\n"
            "price = { input = 3.0, output = 15.0 }\n"
            for model, protocol in _MODELS.items()
        )
        return "\n".join(['default_model = "scripted"\n', *tables])

    def close(self) -> None:
        self._server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, request: Request) -> Reply:
        if fault := next(faults(request), None):
            return self._refuse(fault)
        if request.tokens > self.context_window:
            return Fail(400, f"prompt is too long: {request.tokens} tokens > {self.context_window} maximum")
        with self._lock:
            self.requests.append(request)
            script, position = self._script, self._position
            self._position += 1
        if not callable(script):
            return script[position] if position < len(script) else self._refuse("the script has no more replies")
        try:
            return script(request)
        except Exception:
            return self._refuse(f"the script failed: {traceback.format_exc()}")

    def _refuse(self, fault: str) -> Fail:
        self.faults.append(fault)
        return Fail(400, fault)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, provider: ScriptedProvider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider
        self.connections: set[socket.socket] = set()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # Tests interrupt and kill their clients.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the access log out of test output."""

    def do_GET(self) -> None:
        self._fail("anthropic", Fail(404, "Not found"))

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionResetError
        if not (protocol := _PROTOCOLS.get(self.path.partition("?")[0])):
            return self.do_GET()
        provider = self.server.provider
        try:
            request = read(protocol, raw, {name.lower(): value for name, value in self.headers.items()})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self._fail(protocol, provider._refuse(f"malformed request: {error!r}"))
        if not request.body.get("stream"):
            return self._fail(protocol, provider._refuse("the scripted provider only streams"))
        reply = actions(provider._answer(request))
        if reply and isinstance(reply[0], Fail):
            return self._fail(protocol, reply[0])
        return self._stream(STREAMS[protocol](request), reply)

    def _fail(self, protocol: ProtocolName, failure: Fail) -> None:
        body = json.dumps(error_body(protocol, failure)).encode()
        self.send_response(failure.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if failure.retry_after is not None:
            self.send_header("retry-after", str(failure.retry_after))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, stream: Stream, reply: list[Action]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        pending = bytearray()

        def add(frames: Iterable[Json | str]) -> None:
            for frame in frames:
                pending.extend(stream.encode(frame))

        def flush(tail: bytes = b"") -> None:
            self.wfile.write((b"%x\r\n%b\r\n" % (len(pending), bytes(pending)) if pending else b"") + tail)
            pending.clear()

        add(stream.start())
        for action in reply:
            match action:
                case str():
                    add(stream.text(action))
                case Thought():
                    add(stream.thought(action.text))
                case Call():
                    add(stream.use(action))
                case Pause():
                    flush()
                    self._wait(action.seconds)
                case Fail():
                    add([stream.fail(action)])
                    break
                case Stop():
                    add(() if action.reason == "disconnect" else stream.end(action.reason))
                    break
                case _:
                    assert_never(action)
        else:
            add(stream.end(None))
        flush(b"0\r\n\r\n")

    def _wait(self, seconds: float) -> None:
        watch = select.poll()
        watch.register(self.connection, select.POLLIN)
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if watch.poll(min(left, 1) * 1000):  # In mid-reply, only a hang-up makes the socket readable.
                raise ConnectionResetError

"""A scripted model that takes its time, and notes how long the server takes between a reply and the next request."""

import asyncio
import re
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field

from corral.testing import Call
from corral.testing.request import Request
from corral.testing.streams import Messages

PIECES = 10

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_SENTENCE = "That went as expected, so on to the next. "


@dataclass
class Task:
    """What the model does in one session."""

    kind: str
    steps: int
    sentences_a_piece: int = 1
    calls: int = 0
    server_has_had_it_since: float = field(default_factory=time.monotonic)

    def next_call(self):
        self.calls += 1
        if self.kind == "sandbox":
            return Call("bash", {"command": f"seq {self.calls} 300 | tee step-{self.calls}.txt"})
        return Call("update_state", {"next_step": f"Take step {self.calls + 1}."})

    @property
    def phase(self):
        if self.calls == 0:
            return "first request"
        return "sandbox start" if (self.kind, self.calls) == ("sandbox", 1) else self.kind


class Model:
    def __init__(self, listener, seconds):
        self.listener, self.seconds = listener, seconds
        self.waits = []
        """When each request came, its task's phase, and how many seconds the server had taken to send it."""
        self.winding_down = False
        self._tasks = []

    def config(self):
        return f"""
            [providers.scripted]
            protocol = "anthropic"
            base_url = "http://127.0.0.1:{self.listener.getsockname()[1]}"

            [models.scripted]
            provider = "scripted"
            context_window = 1_000_000
            max_output_tokens = 64_000
            price = {{ input = 3.0, output = 15.0 }}
        """

    def assign(self, task):
        """The message that starts it."""
        self._tasks.append(task)
        return f"Do task #{len(self._tasks) - 1}."

    async def serve(self):
        return await asyncio.start_server(self._converse, sock=self.listener.dup(), backlog=2048)

    async def _converse(self, reader, writer):
        # Python 3.11 prints a traceback for a handler that ends by being cancelled.
        with closing(writer), suppress(EOFError, ConnectionError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                task, now = self._tasks[int(re.search(rb"Do task #(\d+)", body)[1])], time.monotonic()
                self.waits.append((now, task.phase, now - task.server_has_had_it_since))
                await self._reply(writer, task, tokens=len(body) // 4)

    async def _reply(self, writer, task, tokens):
        stream = Messages(Request("anthropic", "scripted", "", [], [], tokens, {}, {}))

        def chunk(frames):
            data = b"".join(map(stream.encode, frames))
            return b"%x\r\n%b\r\n" % (len(data), data)

        writer.write(_HEAD + chunk(stream.start()))
        for _ in range(PIECES):
            writer.write(chunk(stream.text(_SENTENCE * task.sentences_a_piece)))
            await asyncio.sleep(self.seconds / PIECES)
        is_done = self.winding_down or task.calls == task.steps
        call = [] if is_done else list(stream.use(task.next_call()))
        task.server_has_had_it_since = time.monotonic()
        writer.write(chunk([*call, *stream.end(None)]) + b"0\r\n\r\n")

"""What the server's clients do, and what they hold it to."""

import asyncio
import itertools
import random
import time
from collections import Counter
from contextlib import asynccontextmanager, closing

from benchmarks._scale.client import PATIENCE_SECONDS, Wrong
from benchmarks._scale.model import Task

LISTS = {
    "newest": "/v1/sessions",
    "running": "/v1/sessions?statuses[]=running",
    "waiting": "/v1/sessions?state=waiting",
    "failed": "/v1/sessions?state=failed",
    "by id": "/v1/sessions?id_prefix=sesn_abc12",
    "by words": "/v1/sessions?search=nowhere",
    "metrics": "/metrics",
}


class Users:
    def __init__(self, client, model, setup):
        self.client, self.model, self.setup = client, model, setup
        self.errors, self.lists, self.stalls = Counter(), [], []
        self.streams = self.at_work = self.finished = 0
        self._numbers = random.Random(0)

    async def work(self, usual_steps, kind, delay):
        """Keeps one session at work. The first is cut short, so that sessions end at an even rate from the start."""
        await asyncio.sleep(delay)
        steps = self._numbers.randint(1, usual_steps)
        async with asyncio.TaskGroup() as endings:
            while not self.model.winding_down:
                async with self._noting_errors():
                    session_id = await self.create()
                    await self.converse(session_id, Task(kind, steps))
                    endings.create_task(self._archive(session_id))
                steps = self._numbers.randint(usual_steps // 2, usual_steps * 3 // 2)

    async def create(self):
        async with asyncio.timeout(PATIENCE_SECONDS):
            return (await self.client.post("/v1/sessions", title="Count to 300", **self.setup))["id"]

    async def converse(self, session_id, task):
        """One turn, read on two streams, of which one has previews."""
        async with self._stream(session_id) as plain, self._stream(session_id, previews=True) as previewing:
            message = {"type": "user.message", "content": [{"type": "text", "text": self.model.assign(task)}]}
            task.server_has_had_it_since = time.monotonic()
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self.client.post(f"/v1/sessions/{session_id}/events", events=[message])
            self.at_work += 1
            try:
                events, same = await asyncio.gather(plain.turn(), previewing.turn())
            finally:
                self.at_work -= 1
        _check(task, events, same)
        self.finished += 1
        return events

    async def watch(self, session_id, delay):
        """Holds a stream open on a session at rest, where only heartbeats come."""
        await asyncio.sleep(delay)
        async with self._noting_errors(), self._stream(session_id) as stream:
            while True:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await stream.frames()

    async def stall(self):
        """Opens a stream on a wordy session, and reads nothing until the session is done."""
        while not self.model.winding_down:
            async with self._noting_errors():
                session_id = await self.create()
                async with self._stream(session_id, previews=True, narrow=True) as stream:
                    events = await self.converse(session_id, Task("slow reader", steps=4, sentences_a_piece=200))
                    if await stream.turn() != events:
                        raise Wrong("A slow reader missed events.")
                    self.stalls.append(stream.bytes_read)

    async def browse(self):
        """Asks for a list every two seconds, as people at the console and a scraper of metrics would."""
        for name, path in itertools.cycle(LISTS.items()):
            await asyncio.sleep(2)
            async with self._noting_errors(), asyncio.timeout(PATIENCE_SECONDS):
                began = time.monotonic()
                await self.client.get(path)
                self.lists.append((began, name, time.monotonic() - began))

    async def _archive(self, session_id):
        """Archiving stops a sandbox. It waits until the next session has one, which keeps their number steady."""
        await asyncio.sleep(0 if self.model.winding_down else self.model.seconds)
        async with self._noting_errors(), asyncio.timeout(PATIENCE_SECONDS):
            await self.client.post(f"/v1/sessions/{session_id}/archive")

    @asynccontextmanager
    async def _stream(self, session_id, **options):
        async with asyncio.timeout(PATIENCE_SECONDS):
            stream = await self.client.stream(session_id, **options)
        with closing(stream):
            self.streams += 1
            try:
                yield stream
            finally:
                self.streams -= 1

    @asynccontextmanager
    async def _noting_errors(self):
        try:
            yield
        except (Wrong, OSError, EOFError) as error:
            self.errors[repr(error)[:300]] += 1
            await asyncio.sleep(1)


def _check(task, events, same):
    counts = Counter(event["type"] for event in events)
    if bad := next((event for event in events if event["type"] == "session.error" or event.get("is_error")), None):
        raise Wrong(bad.get("error") or bad.get("content") or bad["type"])
    if events != same:
        raise Wrong("Two streams of one session differ.")
    if counts["agent.message"] != task.calls + 1 or events[-1]["stop_reason"]["type"] != "end_turn":
        raise Wrong("A turn did not run to its end.")
    if task.kind == "sandbox" and counts["agent.tool_result"] != task.calls:
        raise Wrong("A call has no result.")

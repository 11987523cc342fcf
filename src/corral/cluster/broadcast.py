"""Carries the hub's messages between nodes, by NOTIFY.

They are sent after the commit and in batches, since a NOTIFY within each append would put all appends behind one lock.
So one can be lost, and listeners are also told to look for themselves, every few seconds.
"""

import asyncio
import json
import secrets
from contextlib import suppress
from typing import Any

import asyncpg
import structlog
from pydantic import TypeAdapter

from corral.domain import events
from corral.domain.events import Event
from corral.domain.events.previews import Preview
from corral.store.hub import Hub, Missed

GATHER_SECONDS = 0.005
LOOK_AGAIN_SECONDS = 3
LONGEST_QUEUE = 20_000

_CHANNEL = "corral"
_SHARED = ("log/", "inbox/", "work/")
_PIECE = 7800  # A payload holds 8,000 bytes.
_PREVIEW = TypeAdapter(Preview)
_LOST = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError)

logger = structlog.get_logger()


class Broadcast:
    def __init__(self, hub: Hub, database: str) -> None:
        self._hub, self._database, self._name = hub, database, secrets.token_hex(4)
        self._outgoing: list[tuple[str, str, Any]] = []
        self._incoming: list[str] = []
        self._news = asyncio.Event()

    async def run(self) -> None:
        self._hub.onward = self._queue
        async with asyncio.TaskGroup() as group:
            group.create_task(self._remind())
            while True:
                try:
                    await self._serve()
                except _LOST as error:
                    logger.warning("cannot notify other nodes", reason=str(error))
                    await asyncio.sleep(1)

    def _queue(self, topic: str, message: object) -> None:
        if not topic.startswith(_SHARED) or len(self._outgoing) >= LONGEST_QUEUE:
            return
        if isinstance(message, Preview):
            self._outgoing.append((topic, "preview", _PREVIEW.dump_python(message, mode="json")))
        elif isinstance(message, Event):
            self._outgoing.append((topic, "event", message.model_dump(mode="json")))
        else:
            self._outgoing.append((topic, "missed", None))
        self._news.set()

    async def _serve(self) -> None:
        connection = await asyncpg.connect(self._database, timeout=10, command_timeout=10)
        try:
            connection.add_termination_listener(lambda _: self._news.set())
            await connection.add_listener(_CHANNEL, self._hear)
            self._look_again()
            while not connection.is_closed():
                await self._news.wait()
                await asyncio.sleep(GATHER_SECONDS)
                self._news.clear()
                batch, self._outgoing = self._outgoing, []
                await connection.execute("SELECT pg_notify($1, unnest($2::text[]))", _CHANNEL, self._pieces(batch))
        finally:
            connection.terminate()

    def _pieces(self, batch: list[tuple[str, str, Any]]) -> list[str]:
        """Those of one statement arrive together and in order. Each counts those that follow it."""
        text = json.dumps(batch)  # As ASCII, so it can be cut anywhere.
        pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
        return [f"{self._name} {len(pieces) - number} {piece}" for number, piece in enumerate(pieces, 1)]

    def _hear(self, connection: object, pid: int, channel: str, payload: str) -> None:
        sender, left, piece = payload.split(" ", 2)
        if sender == self._name:
            return
        self._incoming.append(piece)
        if left == "0":
            text, self._incoming = "".join(self._incoming), []
            with suppress(ValueError):  # Half of it went with a connection, or it is from a newer version.
                self._deliver(json.loads(text))

    def _deliver(self, batch: list[tuple[str, str, Any]]) -> None:
        for topic, kind, body in batch:
            if self._hub.is_heard(topic):
                read = _PREVIEW.validate_python if kind == "preview" else events.parse
                self._hub.publish_here(topic, read(body) if body else Missed())

    async def _remind(self) -> None:
        while True:
            await asyncio.sleep(LOOK_AGAIN_SECONDS)
            self._look_again()

    def _look_again(self) -> None:
        for topic in self._hub.topics:
            if topic.startswith(_SHARED):
                self._hub.publish_here(topic, Missed())

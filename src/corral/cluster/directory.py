"""Finds the hands node that holds a session, and moves the session when that node is gone."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import httpx2
import structlog

from corral.cluster import protocol
from corral.cluster.protocol import Answer, Question, Request
from corral.domain import clock
from corral.domain.errors import CorralError, Misconfigured, Unavailable
from corral.models.lru import Lru
from corral.store import Store, Tx, homes
from corral.store.homes import Home

PAUSE_SECONDS = 0.2
REMEMBERED = 10_000

T = TypeVar("T")

logger = structlog.get_logger()


class Moved(Exception):
    """The node says that the session is not its own."""


class _NoAnswer(Unavailable):
    def __init__(self, home: Home, error: Exception) -> None:
        super().__init__(f"The session's hands node does not answer at {home.url} ({type(error).__name__}).")
        self.home = home


@dataclass(slots=True)
class _Queue:
    """The requests that wait for one node."""

    front: asyncio.Lock = field(default_factory=asyncio.Lock)
    released_at: float = 0


class Directory:
    def __init__(self, store: Store, token: str, takeover_seconds: float) -> None:
        self._store, self._takeover_seconds = store, takeover_seconds
        self._known = Lru[Home](REMEMBERED)
        self._queues = defaultdict[str, _Queue](_Queue)
        self.client = httpx2.AsyncClient(
            headers={protocol.TOKEN_HEADER: token},
            timeout=takeover_seconds,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
            trust_env=False,
        )

    async def ask(self, workspace_id: str, session_id: str, question: Question) -> Answer:
        """Waits for as long as it takes. Every question may be asked twice: calls are journalled or have no effect."""
        body = Request(workspace_id=workspace_id, session_id=session_id, question=question).model_dump_json()

        async def post(home: Home) -> Answer:
            reply = await self.client.post(home.url + protocol.PATH, content=body)
            if reply.status_code == 401:
                raise Misconfigured(f"The hands node at {home.url} has another CORRAL_CLUSTER_TOKEN.")
            answer = Answer.model_validate_json(reply.raise_for_status().content)
            if answer.moved:
                raise Moved
            if answer.error:
                raise (Unavailable if answer.retry else CorralError)(answer.error)
            return answer

        told = False
        while True:
            try:
                return await self.attempt(workspace_id, session_id, post)
            except Unavailable as error:
                if not told:
                    logger.warning("waiting for hands", session_id=session_id, reason=error.message)
                told = True
                if isinstance(error, _NoAnswer):
                    await self._queue_up(workspace_id, session_id, error.home)
                else:
                    await asyncio.sleep(PAUSE_SECONDS)

    async def attempt(self, workspace_id: str, session_id: str, send: Callable[[Home], Awaitable[T]]) -> T:
        """Follows a session that moves. Raises `Unavailable` if a later attempt may do better."""
        home = await self._home(workspace_id, session_id)
        while True:
            try:
                return await send(home)
            except Moved:  # Or its node is dead, and a new one has that address.
                failure = Unavailable("The session is moving to another hands node.")
            except (httpx2.HTTPError, ValueError) as error:  # A reply that is cut off is not JSON.
                failure = _NoAnswer(home, error)
            self._known.discard(session_id)
            now = await self._store.write(workspace_id, partial(self._leave_if_dead, session_id))
            if not now or now.term == home.term:
                raise failure
            self._known.put(session_id, home := now)

    def move(self, session_id: str, old: Home | None, tx: Tx) -> Home:
        return homes.move(tx, session_id, old, self._alive_since())

    def has_room(self, tx: Tx) -> bool:
        return bool(homes.open_nodes(tx, self._alive_since()))

    async def _home(self, workspace_id: str, session_id: str) -> Home:
        if not (home := self._known.get(session_id)):
            home = await self._store.read(workspace_id, partial(homes.get, session_id=session_id))
            home = home or await self._store.write(workspace_id, partial(self.move, session_id, None))
            self._known.put(session_id, home)
        return home

    async def _queue_up(self, workspace_id: str, session_id: str, home: Home) -> None:
        """Only the first in the queue watches the node. Then all go on, in the order in which they came."""
        queue, joined_at = self._queues[home.node], time.monotonic()
        async with queue.front:
            while queue.released_at <= joined_at:
                await asyncio.sleep(PAUSE_SECONDS)
                if await self._is_worth_a_try(workspace_id, session_id, home):
                    queue.released_at = time.monotonic()

    async def _is_worth_a_try(self, workspace_id: str, session_id: str, home: Home) -> bool:
        """Whether the node is back or counts as dead, or the session is no longer at that address."""
        try:
            now = await self._store.read(workspace_id, partial(homes.get, session_id=session_id))
            if now and now.url == home.url and now.seen_at >= self._alive_since():
                (await self.client.get(home.url + "/healthz", timeout=self._takeover_seconds / 4)).raise_for_status()
        except (Unavailable, httpx2.HTTPError):
            return False
        return True

    def _leave_if_dead(self, session_id: str, tx: Tx) -> Home | None:
        """It takes both signs. After an outage of the database every node looks silent, and yet answers."""
        home = homes.get(tx, session_id)
        return self.move(session_id, home, tx) if home and home.seen_at < self._alive_since() else home

    def _alive_since(self) -> int:
        return clock.now() - int(self._takeover_seconds * clock.SECOND)

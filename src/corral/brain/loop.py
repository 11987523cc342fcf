"""The loop: commit what has happened, decide what should be running, and wait."""

import asyncio
import random
from collections.abc import Collection
from typing import Any, assert_never

from corral.brain import calls, gates
from corral.brain.decide import (
    AbortRequest,
    Action,
    AskModel,
    BackOff,
    BindCall,
    CheckGate,
    Compact,
    RunCall,
    StopCall,
    can_hand_over,
    decide,
)
from corral.brain.due import running
from corral.brain.journal import Journal, Report
from corral.brain.parts import Parts
from corral.brain.request import Requests
from corral.brain.toolbox import Toolbox
from corral.domain.errors import HandedOver
from corral.domain.scope import Scope
from corral.store import inbox


class Brain:
    """Runs one thread until it has to wait for someone else. Actions only report; this loop is the one writer."""

    def __init__(self, parts: Parts, scope: Scope, journal: Journal) -> None:
        self._parts, self._scope, self._journal = parts, scope, journal
        toolbox = Toolbox(parts.toolsets, scope)
        self._requests = Requests(parts, scope, toolbox, journal.picture)
        self._calls = calls.Calls(parts.blobs, scope, toolbox, journal.picture)
        self._news, self._leaving = asyncio.Event(), False

    def leave(self) -> None:
        self._leaving = True
        self._news.set()

    async def run(self) -> None:
        tasks: dict[Action, asyncio.Task[Report]] = {}
        news = self._news
        with self._parts.store.hub.listen(
            inbox.topic(self._scope.session_id, self._scope.thread_id), lambda _: news.set()
        ):
            try:
                while True:
                    news.clear()
                    done = [action for action, task in tasks.items() if task.done()]
                    stops = gates.stops(self._parts.gates, self._scope)
                    await self._journal.commit([tasks.pop(action).result() for action in done], stops)
                    wanted = decide(self._journal.picture.state, self._journal.now)
                    await _cancel([tasks.pop(action) for action in tasks.keys() - wanted])
                    if not wanted:
                        return
                    if self._leaving and can_hand_over(self._journal.picture.state):
                        raise HandedOver
                    for action in wanted - tasks.keys():
                        tasks[action] = asyncio.create_task(self._perform(action))
                        tasks[action].add_done_callback(lambda _: news.set())
                    await news.wait()
            finally:
                await _cancel(tasks.values())

    async def _perform(self, action: Action) -> Report:
        match action:
            case AskModel(request_id):
                return Report(await self._requests.ask(request_id))
            case AbortRequest(request_id):
                return Report([self._requests.abort(request_id)])
            case BackOff(seconds):
                await asyncio.sleep(seconds * random.uniform(1, 1.2))  # Spreads out threads that failed together.
                return Report([running(self._journal.now)])
            case BindCall(call_id):
                return await self._calls.bind(call_id)
            case RunCall(call_id):
                return await self._calls.run(call_id)
            case StopCall(call_id):
                return await self._calls.stop(call_id)
            case CheckGate(name, stop):
                return Report(await gates.check(self._parts.gates, name, self._scope, stop))
            case Compact():
                return Report(await self._parts.collector.on_request(self._scope, self._journal.picture))
        assert_never(action)


async def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.gather(*tasks, return_exceptions=True)

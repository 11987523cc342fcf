"""Starts a brain for each thread that has a wake job."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from functools import partial

from corral.brain.journal import Journal, Picture
from corral.brain.loop import Brain
from corral.brain.parts import Parts
from corral.brain.situation import Situation
from corral.domain.errors import NotFound
from corral.domain.resources.environments import Environment
from corral.domain.scope import Scope
from corral.ports import Job
from corral.store import Tx, inbox, log, records, sessions, threads
from corral.store.append import Fenced
from corral.store.jobs import DueJob

KEPT_PICTURES = 128


class Brains:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._pictures: OrderedDict[str, Picture] = OrderedDict()
        self.job = Job(inbox.WAKE, self._wake)

    async def _wake(self, job: DueJob) -> None:
        # The session may have been deleted or archived, or another brain may have the thread: then this one is done.
        with suppress(NotFound, Fenced):
            scope, last_seq = await self._parts.store.write(job.workspace_id, partial(_claim, job))
            picture = await self._picture(scope, last_seq)
            now = Situation(scope.thread_id, scope.agent.name, scope.epoch, retries=self._parts.retries)
            await Brain(self._parts, scope, Journal(self._parts.store, scope, picture, now)).run()
            self._pictures[scope.thread_id] = picture
            if len(self._pictures) > KEPT_PICTURES:
                self._pictures.popitem(last=False)

    async def _picture(self, scope: Scope, last_seq: int) -> Picture:
        picture = self._pictures.pop(scope.thread_id, None) or Picture()
        if picture.last_seq < last_seq:
            history = partial(
                log.history, session_id=scope.session_id, thread_id=scope.thread_id, after=picture.last_seq
            )
            await asyncio.to_thread(picture.catch_up, await self._parts.store.read(scope.workspace_id, history))
        return picture


def _claim(job: DueJob, tx: Tx) -> tuple[Scope, int]:
    session = sessions.lock(tx, job.payload["session_id"])
    if session.archived_at:
        raise Fenced(job.key)
    thread = threads.claim(tx, session.id, job.key)
    setup = session.setup
    environment = records.get(tx, Environment, setup.environment_id)
    ids = tx.workspace_id, session.id, thread.id
    return Scope(*ids, thread.epoch, setup.agent, environment, tuple(setup.vault_ids)), thread.last_seq

"""Starts a brain for each thread that has a wake job."""

from contextlib import suppress
from functools import partial

from corral.brain.journal import Journal
from corral.brain.loop import Brain
from corral.brain.parts import Parts
from corral.brain.situation import Situation
from corral.domain.errors import NotFound
from corral.domain.resources.environments import Environment
from corral.domain.scope import Scope
from corral.ports import Job
from corral.store import Tx, inbox, records, sessions, threads
from corral.store.append import Behind, Fenced
from corral.store.jobs import DueJob
from corral.store.threads import ThreadRow


class Brains:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.job = Job(inbox.WAKE, self._wake)

    async def _wake(self, job: DueJob) -> None:
        # The session may have been deleted or archived, or another brain may have the thread: then this one is done.
        with suppress(NotFound, Fenced):
            while True:
                with suppress(Behind):  # Nobody else will take the thread up, so start again from its log.
                    return await self._run(job)

    async def _run(self, job: DueJob) -> None:
        parts = self._parts
        scope, thread = await parts.store.write(job.workspace_id, partial(_claim, job))
        now = Situation(scope.thread_id, scope.agent.name, scope.epoch, retries=parts.retries)
        async with parts.pictures.lent(scope, thread) as picture:
            await Brain(parts, scope, Journal(parts.store, scope, picture, now)).run()


def _claim(job: DueJob, tx: Tx) -> tuple[Scope, ThreadRow]:
    session = sessions.lock(tx, job.payload["session_id"])
    if session.archived_at:
        raise Fenced(job.key)
    thread = threads.claim(tx, session.id, job.key)
    setup = session.setup
    environment = records.get(tx, Environment, setup.environment_id)
    ids = tx.workspace_id, session.id, thread.id
    vault_ids = tuple(setup.vault_ids)
    return Scope(*ids, thread.epoch, setup.agent, environment, vault_ids, work_order_id=setup.work_order_id), thread

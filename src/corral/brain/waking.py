"""Starts a brain for each thread that has a wake job."""

from contextlib import suppress
from functools import partial

from corral.brain.journal import Journal
from corral.brain.loop import Brain
from corral.brain.parts import Parts
from corral.brain.situation import Situation
from corral.domain.errors import NotFound
from corral.domain.resources.environments import Environment
from corral.domain.resources.sessions import SessionSetup
from corral.domain.scope import Scope
from corral.ports import Job
from corral.store import Quick, Tx, inbox, records, sessions, threads
from corral.store.append import Behind, Fenced
from corral.store.jobs import DueJob
from corral.store.sessions import SessionRow
from corral.store.threads import ThreadRow


class Brains:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.job = Job(inbox.WAKE, self._wake)
        self._running: set[Brain] = set()
        self._leaving = False

    def leave(self) -> None:
        """Has each brain raise `HandedOver` at the next point where another can take over with nothing lost."""
        self._leaving = True
        for brain in self._running:
            brain.leave()

    async def _wake(self, job: DueJob) -> None:
        # The session may have been deleted or archived, or another brain may have the thread: then this one is done.
        with suppress(NotFound, Fenced):
            while True:
                with suppress(Behind):  # Nobody else will take the thread up, so start again from its log.
                    return await self._run(job)

    async def _run(self, job: DueJob) -> None:
        parts = self._parts
        scope, thread, setup = await parts.store.write(job.workspace_id, Quick(partial(_claim, job)))
        one_turn = bool(scope.assignment and scope.assignment.blocks)
        now = Situation(
            scope.thread_id,
            scope.agent.name,
            scope.epoch,
            retries=parts.retries,
            async_tools=setup.async_tools.type == "enabled" and not one_turn,
            parent_id=scope.parent_id,
            one_turn=one_turn,
        )
        async with parts.pictures.lent(scope, thread) as picture:
            self._running.add(brain := Brain(parts, scope, Journal(parts.store, scope, picture, now)))
            try:
                if self._leaving:
                    brain.leave()
                await brain.run()
            finally:
                self._running.discard(brain)


def _claim(job: DueJob, tx: Tx) -> tuple[Scope, ThreadRow, SessionSetup]:
    session_id, _, thread_id = job.key.partition("/")
    session = sessions.lock(tx, session_id)
    thread = threads.claim(tx, session_id, thread_id)
    if session.archived_at or thread.archived_at:
        raise Fenced(job.key)
    return scope_of(tx, session, thread), thread, session.setup


def scope_of(tx: Tx, session: SessionRow, thread: ThreadRow) -> Scope:
    setup = session.setup
    return Scope(
        tx.workspace_id,
        session.id,
        thread.id,
        thread.epoch,
        setup.agent,
        records.get(tx, Environment, setup.environment_id),
        tuple(setup.vault_ids),
        thread.parent_id,
        thread.assignment,
        work_order_id=setup.work_order_id,
        hands={name: records.get(tx, Environment, each) for name, each in setup.hands.items()},
    )

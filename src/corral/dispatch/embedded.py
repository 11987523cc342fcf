"""Runs due jobs as tasks of this process. After a crash the rows are still there, so starting up is recovering."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from corral.dispatch.running import run
from corral.domain import clock
from corral.domain.errors import Unavailable
from corral.ports import Job
from corral.store import ANY_WORKSPACE, Store, jobs
from corral.store.jobs import DueJob

POLL_SECONDS = 5.0

logger = structlog.get_logger()

_Key = tuple[str, str, str]


class Dispatcher:
    def __init__(self, store: Store, kinds: Iterable[Job]) -> None:
        self._store = store
        self._kinds = {job.kind: job for job in kinds}
        self._tasks: dict[_Key, asyncio.Task[None]] = {}
        self._latest: dict[_Key, DueJob] = {}
        self._look_again = asyncio.Event()

    async def is_busy(self) -> bool:
        return bool(self._tasks)

    async def has_appointments(self) -> bool:
        kinds = [job.kind for job in self._kinds.values() if job.appointment]
        try:
            return await self._store.read(ANY_WORKSPACE, partial(jobs.exist, kinds=kinds))
        except Unavailable:
            return True

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        polling = asyncio.create_task(self._poll())
        try:
            with self._store.hub.listen(jobs.TOPIC, self._scheduled):
                yield
        finally:
            tasks = [polling, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _scheduled(self, job: DueJob) -> None:
        if job.due_at <= clock.now():
            self._start(job)
        else:
            self._look_again.set()

    async def _poll(self) -> None:
        while True:
            self._look_again.clear()
            pause = POLL_SECONDS
            try:
                due, upcoming = await self._store.read(ANY_WORKSPACE, jobs.survey)
            except Exception as error:
                logger.warning("cannot read the jobs", reason=str(error))
            else:
                for job in due:
                    if _key(job) not in self._tasks:
                        self._start(job)
                if upcoming is not None:
                    pause = min(pause, (upcoming - clock.now()) / clock.SECOND)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._look_again.wait()

    def _start(self, job: DueJob) -> None:
        """A job of a kind that this server lacks stays in the table, for one that has the feature."""
        if job.kind in self._kinds:
            key = _key(job)
            self._latest[key] = job
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._work_off(key))

    async def _work_off(self, key: _Key) -> None:
        try:
            while job := self._latest.pop(key, None):
                with suppress(Unavailable):  # The row stays, and the next poll finds it.
                    if not await run(self._store, self._kinds[job.kind], job):
                        self._look_again.set()
        finally:
            del self._tasks[key]


def _key(job: DueJob) -> _Key:
    return job.workspace_id, job.kind, job.key

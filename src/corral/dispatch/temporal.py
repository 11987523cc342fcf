"""Hands due jobs to Temporal, which delivers each to a worker, notices when that dies, and delivers it again."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import structlog
from temporalio import activity
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from corral.dispatch.running import run
from corral.dispatch.workflow import ACTIVITY, AGAIN, JobKey, JobWorkflow
from corral.domain import clock
from corral.domain.errors import Unavailable
from corral.ports import Job
from corral.store import ANY_WORKSPACE, Store, jobs
from corral.store.jobs import DueJob

POLL_SECONDS = 1
POLLS_BETWEEN_REMINDERS = 60
"""Jobs that are running are offered again this rarely, in case Temporal has lost its state."""
JOBS_AT_ONCE = 2000
OFFERS_AT_ONCE = 32
BEATS_PER_TAKEOVER = 3
"""Temporal writes each beat of each job to its database, which is most of its work."""

_PATIENCE = timedelta(seconds=5)

logger = structlog.get_logger()


class Relay:
    """Any node offers the jobs that it schedules. Brains also poll, for timers and for offers lost in a crash."""

    def __init__(self, store: Store, client: Client, queue: str, takeover_seconds: float) -> None:
        self._store, self._client, self._queue, self._takeover_seconds = store, client, queue, takeover_seconds
        self._offers: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(OFFERS_AT_ONCE)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with self._store.hub.listen(jobs.TOPIC, self._scheduled):
            yield
        with suppress(TimeoutError):  # With Temporal away there may be thousands. A later poll finds their rows.
            await asyncio.wait_for(asyncio.gather(*self._offers), POLL_SECONDS)

    async def poll(self) -> None:
        for count in itertools.count():
            with suppress(Unavailable):
                survey = partial(jobs.survey, taken=count % POLLS_BETWEEN_REMINDERS == 0)
                due, _ = await self._store.read(ANY_WORKSPACE, survey)
                await asyncio.gather(*(self._offer(job, again=False) for job in due))
            await asyncio.sleep(POLL_SECONDS)

    def _scheduled(self, job: DueJob) -> None:
        if job.due_at <= clock.now():
            self._offers.add(task := asyncio.create_task(self._offer(job, again=True)))
            task.add_done_callback(self._offers.discard)

    async def _offer(self, job: DueJob, *, again: bool) -> None:
        """With `again`, a run that is under way is followed by another, since it may have missed the new cause."""
        try:
            async with self._slots:
                await self._client.start_workflow(
                    JobWorkflow.run,
                    JobKey(job.workspace_id, job.kind, job.key, self._takeover_seconds),
                    id=f"{self._queue}/{job.workspace_id}/{job.kind}/{job.key}",
                    task_queue=self._queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_timeout=timedelta(seconds=self._takeover_seconds / 2),
                    start_signal=AGAIN if again else None,
                    rpc_timeout=_PATIENCE,
                )
        except RPCError as error:
            logger.warning("cannot reach Temporal", kind=job.kind, reason=error.message)


class Runner:
    """A brain's worker."""

    def __init__(
        self,
        store: Store,
        client: Client,
        queue: str,
        kinds: Iterable[Job],
        takeover_seconds: float,
        drain_seconds: float,
    ) -> None:
        self._store, self._kinds = store, {job.kind: job for job in kinds}
        self._beat = takeover_seconds / BEATS_PER_TAKEOVER
        self.worker = Worker(
            client,
            task_queue=queue,
            workflows=[JobWorkflow],
            activities=[self._run],
            max_cached_workflows=0,  # A cached workflow is tied to this node, and would wait for it after its death.
            max_concurrent_activities=JOBS_AT_ONCE,
            # Each open poll of a frozen node swallows a task until that times out.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            max_heartbeat_throttle_interval=timedelta(seconds=self._beat / 2),  # So none is held back.
            graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
        )

    @activity.defn(name=ACTIVITY)
    async def _run(self, key: JobKey) -> bool:
        """Returns whether the job is due again."""
        if datetime.now(UTC) - activity.info().started_time > timedelta(seconds=key.takeover_seconds):
            # This node was frozen, and would take the job back from the one that has it now.
            logger.warning("job arrived too late", kind=key.kind, hint="If this goes on, check the node's clock.")
            raise _passed_on("The job arrived too late.")
        heart = asyncio.create_task(self._heartbeat())
        try:
            # A job of a kind that this node lacks stays in the table, for one that has the feature.
            take = partial(jobs.take, kind=key.kind, key=key.key)
            if key.kind not in self._kinds or not (job := await self._store.write(key.workspace_id, take)):
                return False
            await run(self._store, self._kinds[key.kind], job)
            return await self._store.read(key.workspace_id, partial(jobs.is_due, kind=key.kind, key=key.key))
        except Unavailable as error:
            raise _passed_on(error.message) from None
        except asyncio.CancelledError:
            raise _passed_on("The job was given up, or its node is shutting down.") from None
        finally:
            heart.cancel()

    async def _heartbeat(self) -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(self._beat)


def _passed_on(reason: str) -> ApplicationError:
    """Temporal delivers the job again, and logs no fault."""
    return ApplicationError(reason, category=ApplicationErrorCategory.BENIGN)

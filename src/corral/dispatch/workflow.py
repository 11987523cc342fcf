"""The one Temporal workflow. It carries a job's key and nothing else: the jobs table says whether there is work."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ACTIVITY, AGAIN = "run_job", "again"

_RETRIES = RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_interval=timedelta(seconds=1))


@dataclass(frozen=True)
class JobKey:
    workspace_id: str
    kind: str
    key: str
    takeover_seconds: float


@workflow.defn(name="job", sandboxed=False)
class JobWorkflow:
    """Its id is the job's key, so Temporal runs one at a time for each."""

    def __init__(self) -> None:
        self._wanted = True

    @workflow.signal(name=AGAIN)
    def again(self) -> None:
        self._wanted = True

    @workflow.run
    async def run(self, job: JobKey) -> None:
        while self._wanted:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(job)
            self._wanted = False
            still_due = await workflow.execute_activity(
                ACTIVITY,
                job,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=job.takeover_seconds),
                retry_policy=_RETRIES,
            )
            self._wanted = self._wanted or still_due

"""One run of a job, whoever hands it out."""

from functools import partial

import structlog
from structlog.contextvars import bind_contextvars, clear_contextvars

from corral.domain import clock
from corral.domain.errors import HandedOver, Unavailable
from corral.ports import Job
from corral.store import Quick, Store, jobs
from corral.store.jobs import DueJob

LONGEST_BACKOFF_SECONDS = 300

logger = structlog.get_logger()


async def run(store: Store, kind: Job, job: DueJob) -> bool:
    """Removes its row or, if it fails, puts that off and returns False. Raises `Unavailable` if it can do neither."""
    clear_contextvars()  # Its task may have come from a request's, or have run another job.
    bind_contextvars(job=job.kind, **({"session_id": job.key.partition("/")[0]} if job.key.startswith("sesn_") else {}))
    try:
        await kind.run(job)
    except HandedOver:
        raise
    except Exception as error:
        details = {"reason": error.message} if isinstance(error, Unavailable) else {"exc_info": error}
        logger.error("job failed", key=job.key, **details)
        backoff = min(2 ** min(job.failures, 20) / 4, LONGEST_BACKOFF_SECONDS)
        until = clock.now() + int(backoff * clock.SECOND)
        await store.write(job.workspace_id, partial(jobs.postpone, job=job, until=until))
        return False
    await store.write(job.workspace_id, Quick(partial(jobs.finish, job=job)))
    return True

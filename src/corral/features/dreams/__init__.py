"""Dreams: sessions that read past sessions and rewrite a memory store."""

from functools import partial

from corral.api.core import Core
from corral.features import Feature
from corral.features.dreams import dreams, running, schedules
from corral.features.dreams.coverage import Coverage
from corral.features.dreams.routes import routes
from corral.features.dreams.toolset import DreamTools
from corral.ports import Job
from corral.store.jobs import DueJob


def feature(core: Core) -> Feature:
    async def fire(job: DueJob) -> None:
        await core.store.write(job.workspace_id, lambda tx: schedules.fire(tx, core.models, job.key))

    jobs = [Job(dreams.JOB, partial(running.run, core.store)), Job(schedules.JOB, fire, appointment=True)]
    return Feature(routes=[routes], toolsets=[DreamTools(core)], gates=[Coverage(core.store)], jobs=jobs)

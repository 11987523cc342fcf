"""Apart from __init__.py, so that reading the settings imports none of this."""

from functools import partial

from corral.api.core import Core
from corral.features import Feature
from corral.features.workers import access, demand, leases, tokens
from corral.features.workers.routes import key_routes, work_routes
from corral.features.workers.settings import WorkersTable
from corral.features.workers.toolset import WorkerTools
from corral.ports import Job
from corral.store.jobs import DueJob


def workers_feature(core: Core, settings: WorkersTable) -> Feature:
    core.keyring.accept(tokens.KEY, partial(access.identify_key, core.store))
    core.keyring.accept(tokens.WORK, partial(access.identify_token, core.store))

    async def review(job: DueJob) -> None:
        await core.store.write(job.workspace_id, partial(leases.review, **job.payload))

    return Feature(
        routes=[key_routes, work_routes(settings.lease_seconds)],
        toolsets=[WorkerTools()],
        jobs=[Job(leases.REVIEW, review)],
        observers=[demand.observe],
    )

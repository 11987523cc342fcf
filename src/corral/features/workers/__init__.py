"""Self-hosted environments: workers in a customer's network take sessions from a queue, and run their tool calls."""

from functools import partial

from corral.api.core import Core
from corral.features import Feature
from corral.features.workers import access, demand, leases, tokens
from corral.features.workers.key_routes import key_routes
from corral.features.workers.routes import work_routes
from corral.features.workers.settings import WorkerSettings
from corral.features.workers.toolset import WorkerTools
from corral.ports import Job
from corral.store.jobs import DueJob


def feature(core: Core, settings: WorkerSettings) -> Feature:
    core.keyring.accept(tokens.KEY, partial(access.identify_key, core.store))
    core.keyring.accept(tokens.WORK, partial(access.identify_token, core.store))

    async def review(job: DueJob) -> None:
        await core.store.write(job.workspace_id, partial(leases.review, **job.payload))

    return Feature(
        routes=[key_routes, work_routes(settings.workers.lease_seconds)],
        toolsets=[WorkerTools()],
        jobs=[Job(leases.REVIEW, review)],
        observers=[demand.observe],
    )

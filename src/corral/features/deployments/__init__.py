"""Deployments: an agent with all that it needs to start sessions by itself, on a schedule or on request."""

from functools import partial

from corral.api.core import Core
from corral.features import Feature
from corral.features.deployments import lifecycle, routes, runs, timetable
from corral.ports import Job


def feature(core: Core) -> Feature:
    return Feature(
        routes=[routes.deployment_routes, routes.run_routes],
        jobs=[Job(timetable.FIRE, partial(runs.fire, core), appointment=True)],
        observers=[lifecycle.archive_with_agents],
    )

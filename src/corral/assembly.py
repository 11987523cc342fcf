"""The features that a server has, one line each.

To do without one, delete its folder and the lines that name it: here and, if it has settings or checks, in settings.py
and cli/commands/doctor.py. What is left is a working server, which opens the same data.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corral import console
from corral.api.core import Core
from corral.features import (
    Feature,
    context_tools,
    deployments,
    directories,
    dreams,
    export,
    guides,
    learning,
    mcp,
    memory,
    orders,
    outcomes,
    packages,
    replay,
    skills,
    teams,
    telemetry,
    timeline,
    web,
    webhooks,
    workers,
    workspace,
)
from corral.hands import GrantSource, Networking
from corral.operations.cleanup import cleanup_jobs
from corral.operations.files import expiry_job
from corral.operations.outputs import Outputs
from corral.settings import Settings


def features(core: Core, settings: Settings, data: Path, grants: Sequence[GrantSource]) -> list[Feature]:
    """Toolsets are asked, and gates run, in this order."""
    store, blobs, hands = core.store, core.blobs, core.hands
    at_hands = [
        Feature(
            toolsets=[hands, core.mounts],
            mounts=[core.mounts],
            grants=[Networking(store), core.vaults, core.mounts],
            gates=[hands.checkpoints, Outputs(store, blobs, hands)],
            jobs=[*cleanup_jobs(store, blobs, hands), core.mounts.job, expiry_job(store)],
            close=hands.close,
        ),
        orders.feature(core),  # Early, since an interrupted setup drops what earlier toolsets have offered.
        workspace.feature(core),
        directories.feature(core),
        packages.feature(core, settings, data),
        context_tools.file_search(core),
        guides.feature(core),
        skills.feature(core),
        memory.feature(core),
    ]
    return [
        *(replace(feature, at_hands=True) for feature in at_hands),
        workers.feature(core, settings),
        context_tools.feature(core),
        replay.feature(),
        telemetry.feature(core, settings),
        timeline.feature(core),
        export.feature(),
        console.feature(core, settings),
        deployments.feature(core),
        webhooks.feature(core),
        dreams.feature(core),
        learning.feature(),
        mcp.feature(core, settings, grants),
        web.feature(core, settings, grants),
        outcomes.feature(core),
        teams.feature(core),  # Last, so that a child reports only once no other gate can send it back.
    ]

"""The features that a server has, one line each. Deleting a line and its folder leaves a working server."""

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
    memory,
    orders,
    outcomes,
    skills,
    teams,
    telemetry,
    timeline,
    webhooks,
)
from corral.features.mcp.toolset import mcp_feature
from corral.features.packages.provision import packages_feature
from corral.features.replay import replay_feature
from corral.features.web import Web
from corral.features.workers.feature import workers_feature
from corral.features.workspace import workspace_feature
from corral.hands import GrantSource, Networking
from corral.operations.cleanup import cleanup_jobs
from corral.operations.files import expiry_job
from corral.operations.outputs import Outputs
from corral.settings import Settings


def features(core: Core, settings: Settings, data: Path, grants: Sequence[GrantSource]) -> list[Feature]:
    """Toolsets are asked, and gates run, in this order."""
    store, blobs, hands, network, vaults = core.store, core.blobs, core.hands, core.network, core.vaults
    at_hands = [
        Feature(
            toolsets=[hands, core.mounts],
            mounts=[core.mounts],
            grants=[Networking(store), vaults, core.mounts],
            gates=[hands.checkpoints, Outputs(store, blobs, hands)],
            jobs=[*cleanup_jobs(store, blobs, hands), core.mounts.job, expiry_job(store)],
            close=hands.close,
        ),
        orders.feature(core),  # Early, since an interrupted setup drops what earlier toolsets have offered.
        workspace_feature(hands),
        directories.feature(core),
        packages_feature(settings, store, hands, network, data),
        context_tools.file_search(core),
        guides.feature(core),
        skills.feature(core),
        memory.feature(core),
    ]
    return [
        *(replace(feature, at_hands=True) for feature in at_hands),
        workers_feature(core, settings.workers),
        context_tools.feature(core.pictures, store, core.search),
        replay_feature(),
        telemetry.feature(core, settings),
        timeline.feature(core),
        export.feature(),
        console.feature(core, settings),
        deployments.feature(core),
        webhooks.feature(core),
        dreams.feature(core),
        learning.feature(),
        mcp_feature(settings.mcp, network, vaults, grants),
        Feature(toolsets=[Web(settings, store, network, vaults, grants)]),
        outcomes.feature(core, settings.roles.grader),
        teams.feature(core),  # Last, so that a child reports only once no other gate can send it back.
    ]

"""The one place that builds a server's parts from its settings."""

import asyncio
import gc
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import structlog
import uvloop

from corral import console, logs
from corral.api.app import Api
from corral.api.auth import Keyring
from corral.api.core import Core
from corral.api.listener import Listener, bind, url_of
from corral.blobs import Blobs
from corral.brain import Brains, Parts
from corral.brain.collector import Collector
from corral.brain.judge import Judge
from corral.brain.pictures import Pictures
from corral.brain.summariser import Summariser
from corral.dispatch import Dispatcher
from corral.features import (
    Feature,
    context_tools,
    deployments,
    directories,
    dreams,
    guides,
    learning,
    memory,
    orders,
    outcomes,
    skills,
    teams,
    timeline,
    webhooks,
)
from corral.features.mcp.toolset import mcp_feature
from corral.features.packages.provision import packages_feature
from corral.features.replay import replay_feature
from corral.features.web import Web
from corral.features.workspace import workspace_feature
from corral.hands import GrantSource, Hands, Networking
from corral.models import Models
from corral.net import Network
from corral.operations.branches import Branches
from corral.operations.cleanup import cleanup_jobs
from corral.operations.files import expiry_job
from corral.operations.instructions import Instructions
from corral.operations.mounts import ResourceMounts
from corral.operations.outputs import Outputs
from corral.operations.points import Points
from corral.operations.sources import Sources
from corral.ports import Mount
from corral.search import LogSearch
from corral.settings import Settings
from corral.store import ANY_WORKSPACE, Store, folder, keys, open_store
from corral.vault import Sealer, Vaults

logger = structlog.get_logger()


def serve(
    settings: Settings,
    *,
    data: Path,
    host: str,
    port: int,
    exit_when_idle: float | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Runs until SIGTERM or SIGINT, or until nothing has happened for `exit_when_idle` seconds."""

    async def run(listening: socket.socket) -> None:
        address = listening.getsockname()[:2]
        async with _assembled(settings, data, address) as (core, api), asyncio.TaskGroup() as chores:
            listener = Listener(api, core.store.hub)
            tasks = [chores.create_task(_warm(core.models))]
            if exit_when_idle is not None:
                tasks.append(chores.create_task(_stop_when_idle(listener, api, core, exit_when_idle)))
            logger.info("ready", url=url_of(listening), data=str(data))
            if on_ready:
                on_ready(url_of(listening))
            await listener.serve([listening])
            for task in tasks:
                task.cancel()

    logs.to_stderr()
    data = folder.prepare(data)
    with folder.locked(data), bind(host, port) as listening:
        uvloop.run(run(listening))


@asynccontextmanager
async def _assembled(settings: Settings, data: Path, address: tuple[str, int]) -> AsyncIterator[tuple[Core, Api]]:
    async with AsyncExitStack() as stack:
        models = Models(settings, os.environ, own_address=address)
        stack.push_async_callback(models.aclose)
        sealer, blobs = Sealer.load(data, os.environ), Blobs(data / "blobs")
        store = await open_store(data, settings.database)
        stack.push_async_callback(store.close)
        network = Network(settings.egress)
        vaults = Vaults(store, sealer, network)
        stack.push_async_callback(vaults.close)
        # Features need the hands, and the hands need what features bring, so these two are filled in below.
        mounts: list[Mount] = []
        grants: list[GrantSource] = []
        hands = Hands(store, blobs, settings, data, mounts, grants, network)
        resources = ResourceMounts(store, blobs, sealer, network, hands)
        pictures, search = Pictures(store), LogSearch(store, models)
        summariser = Summariser(models, settings.roles.summary)
        points = Points(store, pictures)
        core = Core(
            store=store,
            blobs=blobs,
            models=models,
            sealer=sealer,
            vaults=vaults,
            network=network,
            hands=hands,
            sources=Sources(store, blobs, network),
            mounts=resources,
            checkpoints=hands.checkpoints,
            instructions=Instructions(store, blobs, hands),
            points=points,
            branches=Branches(store, points, hands.checkpoints, summariser, models, sealer),
            pictures=pictures,
            search=search,
            keyring=await _keyring(store),
            busy=lambda: dispatcher.busy,
            has_appointments=lambda: dispatcher.has_appointments(),
        )

        core_parts = Feature(
            toolsets=[hands, resources],
            mounts=[resources],
            grants=[Networking(store), vaults, resources],
            gates=[hands.checkpoints, Outputs(store, blobs, hands)],
            jobs=[*cleanup_jobs(store, blobs, hands), resources.job, expiry_job(store)],
            close=hands.close,
        )
        features = [
            core_parts,
            orders.feature(core),  # Early, since an interrupted setup drops what earlier toolsets have offered.
            workspace_feature(hands),
            directories.feature(core),
            packages_feature(settings, store, hands, network, data),
            context_tools.feature(pictures, store, search),
            context_tools.file_search(core),
            guides.feature(core),
            skills.feature(core),
            replay_feature(),
            timeline.feature(core),
            console.feature(core, settings),
            deployments.feature(core),
            webhooks.feature(core),
            memory.feature(core),
            dreams.feature(core),
            learning.feature(),
            mcp_feature(settings.mcp, network, vaults, grants),
            Feature(toolsets=[Web(settings, store, network, vaults, grants)]),
            outcomes.feature(core, settings.roles.grader),
            teams.feature(core),
        ]

        for feature in features:
            mounts += feature.mounts
            grants += feature.grants
            store.observers += feature.observers
            if feature.close:
                stack.push_async_callback(feature.close)
        await hands.start()
        toolsets = [toolset for feature in features for toolset in feature.toolsets]
        gates = [gate for feature in features for gate in feature.gates]
        collector = Collector(summariser, search, hands.checkpoints.changed)
        judge = Judge(models, pictures, settings.roles.permission)
        brains = Brains(Parts(store, blobs, models, settings.retries, pictures, collector, judge, toolsets, gates))
        dispatcher = Dispatcher(store, [brains.job, *(job for feature in features for job in feature.jobs)])
        await stack.enter_async_context(dispatcher.running())
        yield core, Api(core, [routes for feature in features for routes in feature.routes])


async def _keyring(store: Store) -> Keyring:
    workspace_id = await store.write(ANY_WORKSPACE, lambda tx: keys.workspace_named(tx, keys.DEFAULT_WORKSPACE))
    if key := os.environ.get("CORRAL_API_KEY", "").strip():
        return Keyring(store, {key: workspace_id})
    if not await store.read(workspace_id, keys.exist):
        key = await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, keys.DEFAULT_WORKSPACE))
        print(f"Your API key, shown only this once:\n\n    CORRAL_API_KEY={key}\n", file=sys.stderr, flush=True)
    return Keyring(store, {})


async def _warm(models: Models) -> None:
    await asyncio.sleep(0.2)  # An import holds the interpreter's lock, and whoever started the server is waiting.
    await models.warm()
    gc.freeze()  # What exists by now lives as long as the process, so collections need not walk it.


async def _stop_when_idle(listener: Listener, api: Api, core: Core, seconds: float) -> None:
    last_work = time.monotonic()
    while min(api.quiet_seconds, time.monotonic() - last_work) < seconds:
        await asyncio.sleep(min(1, seconds / 4))
        if core.busy() or await core.has_appointments():
            last_work = time.monotonic()
    listener.stop()

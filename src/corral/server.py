"""Builds a server's parts from its settings, and runs it."""

import asyncio
import gc
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import structlog
import uvloop

from corral import assembly, logs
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
from corral.cluster.seat import Seat, take_seat
from corral.cluster.settings import Role
from corral.dispatch import Dispatcher
from corral.domain.errors import Misconfigured
from corral.features import Feature
from corral.hands import GrantSource, Hands
from corral.hands.node import ONLY_NODE
from corral.models import Models
from corral.net import Network
from corral.operations.branches import Branches
from corral.operations.instructions import Instructions
from corral.operations.mounts import ResourceMounts
from corral.operations.points import Points
from corral.operations.sources import Sources
from corral.ports import Mount
from corral.search import LogSearch
from corral.settings import Settings
from corral.store import ANY_WORKSPACE, Store, folder, keys, open_store
from corral.upkeep.retention import keep_tidy
from corral.vault import Sealer, Vaults

if TYPE_CHECKING:
    from corral.cluster.member import Member

logger = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Server:
    core: Core
    api: Api
    listener: Listener
    dispatcher: Dispatcher


def serve(
    settings: Settings,
    *,
    data: Path,
    host: str,
    port: int,
    role: Role | None = None,
    advertise: str | None = None,
    exit_when_idle: float | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Runs until SIGTERM or SIGINT, or until nothing has happened for `exit_when_idle` seconds."""

    async def run(listening: socket.socket) -> None:
        address = listening.getsockname()[:2]
        url = advertise or url_of(listening)
        seat = (
            take_seat(role, settings.cluster, settings.database, bool(settings.blobs), data, url, os.environ)
            if role
            else None
        )
        async with _assembled(settings, data, address, seat) as server, asyncio.TaskGroup() as chores:
            core = server.core
            tasks = [chores.create_task(_warm(core.models, server.api))]
            tasks.append(chores.create_task(keep_tidy(core.store, core.blobs, data, settings.retention)))
            if exit_when_idle is not None:
                tasks.append(chores.create_task(_stop_when_idle(server, exit_when_idle)))
            logger.info("ready", url=url_of(listening), data=str(data))
            if on_ready:
                on_ready(url_of(listening))
            await server.listener.serve([listening])
            for task in tasks:
                task.cancel()

    logs.to_stderr()
    data = folder.prepare(data)
    with folder.locked(data), bind(host, port) as listening:
        uvloop.run(run(listening))


@asynccontextmanager
async def _assembled(
    settings: Settings, data: Path, address: tuple[str, int], seat: Seat | None
) -> AsyncIterator[_Server]:
    """The core, then the features on it, then what runs them: brains, jobs and the API."""
    async with AsyncExitStack() as stack:
        # Features need the hands, and the hands need what features bring, so these two are filled in afterwards.
        mounts: list[Mount] = []
        grants: list[GrantSource] = []
        node_name = seat.name if seat else ONLY_NODE
        core = await _core(
            stack, settings, data, address, node_name, mounts, grants, lambda: (member or dispatcher).is_busy()
        )

        features = assembly.features(core, settings, data, grants)
        for feature in features:
            mounts += feature.mounts
            grants += feature.grants
            core.store.observers += feature.observers
            if feature.close:
                stack.push_async_callback(feature.close)
        if not seat or seat.role == "hands":
            await core.hands.start()
        member = _member(seat, core, features) if seat else None
        features = member.features if member else features

        brains = _brains(core, settings, features)
        jobs = [brains.job, *(job for feature in features for job in feature.jobs)]
        dispatcher = Dispatcher(core.store, jobs)
        await stack.enter_async_context(member.running(brains, jobs) if member else dispatcher.running())
        routes = [routes for feature in features for routes in feature.routes]
        api = Api(core, routes, member.detour if member else None)
        yield _Server(core, api, Listener(api, core.store.hub, member.drain if member else None), dispatcher)


async def _core(
    stack: AsyncExitStack,
    settings: Settings,
    data: Path,
    address: tuple[str, int],
    node_name: str,
    mounts: Sequence[Mount],
    grants: Sequence[GrantSource],
    busy: Callable[[], Awaitable[bool]],
) -> Core:
    models = Models(settings, os.environ, own_address=address)
    stack.push_async_callback(models.aclose)
    sealer, blobs = Sealer.load(data, os.environ), await Blobs.open(settings.blobs or data / "blobs")
    store = await open_store(data, settings.database)
    stack.push_async_callback(store.close)
    network = Network(settings.egress)
    vaults = Vaults(store, sealer, network)
    stack.push_async_callback(vaults.close)
    hands = Hands(store, blobs, settings, data, mounts, grants, network, node_name)
    pictures = Pictures(store)
    points = Points(store, pictures)
    return Core(
        store=store,
        blobs=blobs,
        models=models,
        sealer=sealer,
        vaults=vaults,
        network=network,
        hands=hands,
        sources=Sources(store, blobs, network),
        mounts=ResourceMounts(store, blobs, sealer, network, hands),
        checkpoints=hands.checkpoints,
        instructions=Instructions(store, blobs, hands),
        points=points,
        branches=Branches(store, points, hands.checkpoints, Summariser(models, settings.roles.summary), models, sealer),
        pictures=pictures,
        search=LogSearch(store, models),
        keyring=await _keyring(store, settings.requests_per_minute),
        busy=busy,
    )


def _brains(core: Core, settings: Settings, features: Sequence[Feature]) -> Brains:
    summariser = Summariser(core.models, settings.roles.summary)
    parts = Parts(
        store=core.store,
        blobs=core.blobs,
        models=core.models,
        retries=settings.retries,
        pictures=core.pictures,
        collector=Collector(summariser, core.search, core.checkpoints.changed),
        judge=Judge(core.models, core.pictures, settings.roles.permission),
        toolsets=[toolset for feature in features for toolset in feature.toolsets],
        gates=[gate for feature in features for gate in feature.gates],
    )
    return Brains(parts)


def _member(seat: Seat, core: Core, features: Sequence[Feature]) -> "Member":
    try:
        from corral.cluster.member import Member
    except ModuleNotFoundError:
        raise Misconfigured(
            "--role needs Corral's cluster extra. Install it, as with `uv tool install '.[cluster]'`."
        ) from None
    return Member(seat, core, features)


async def _keyring(store: Store, requests_per_minute: int | None) -> Keyring:
    workspace_id = await store.write(ANY_WORKSPACE, lambda tx: keys.workspace_named(tx, keys.DEFAULT_WORKSPACE))
    if key := os.environ.get("CORRAL_API_KEY", "").strip():
        return Keyring(store, {key: workspace_id}, requests_per_minute)
    if not await store.read(workspace_id, keys.exist):
        key = await store.write(ANY_WORKSPACE, lambda tx: keys.create(tx, keys.DEFAULT_WORKSPACE))
        print(f"Your API key, shown only this once:\n\n    CORRAL_API_KEY={key}\n", file=sys.stderr, flush=True)
    return Keyring(store, {}, requests_per_minute)


async def _warm(models: Models, api: Api) -> None:
    await asyncio.sleep(0.2)  # An import holds the interpreter's lock, and whoever started the server is waiting.
    await models.warm()
    await api.warm()
    _settle_collector()


def _settle_collector() -> None:
    gc.freeze()  # What exists by now lives as long as the process, so collections need not walk it.
    # A busy server holds a million objects, and few die in cycles, so a collection is a long pause that frees little.
    # They are made rare. Every third is a full one, since a session's objects grow old before they become garbage.
    gc.set_threshold(50_000, 0, 0)


async def _stop_when_idle(server: _Server, seconds: float) -> None:
    last_work = time.monotonic()
    while min(server.api.quiet_seconds, time.monotonic() - last_work) < seconds:
        await asyncio.sleep(min(1, seconds / 4))
        if await server.core.busy() or await server.dispatcher.has_appointments():
            last_work = time.monotonic()
    server.listener.stop()

"""What a server does differently as a node of a cluster."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

import structlog
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError

from corral.api.core import Core
from corral.api.routes import branches, resources
from corral.brain import Brains
from corral.cluster import sealing_key
from corral.cluster.broadcast import Broadcast
from corral.cluster.directory import Directory
from corral.cluster.forwarding import Forwarding
from corral.cluster.host import Host
from corral.cluster.remote import stand_in
from corral.cluster.seat import Seat
from corral.cluster.tenancy import Tenancy
from corral.dispatch.temporal import Relay, Runner
from corral.domain.errors import Misconfigured
from corral.features import Feature
from corral.ports import Job
from corral.store import ANY_WORKSPACE, jobs

PARTING_SECONDS = 2

logger = structlog.get_logger()


class Member:
    def __init__(self, seat: Seat, core: Core, features: Sequence[Feature]) -> None:
        self._seat, self._core, takeover = seat, core, seat.settings.takeover_seconds
        self._directory = directory = Directory(core.store, seat.token, takeover)
        resident = [feature for feature in features if feature.at_hands]
        self._tenancy: Tenancy | None = None
        own_routes = []
        if seat.role == "hands":
            self._tenancy = Tenancy(core.store, core.hands, directory, seat.name, seat.url)
            own_routes = [Host(core, resident, self._tenancy, seat.token, pulse_seconds=takeover / 4).routes]
        routers = [branches.routes, resources.routes, *(routes for feature in resident for routes in feature.routes)]
        self.detour = Forwarding(core.store, directory, self._tenancy, routers, patience=3 * takeover)
        self.features = [
            replace(stand_in(resident, directory, core.store), routes=own_routes),
            *(replace(each, toolsets=(), gates=(), jobs=()) if each.at_hands else each for each in features),
        ]
        """As this node's brain, jobs and routes are to use them."""
        self._runner: Runner | None = None
        self._brains: Brains | None = None

    @asynccontextmanager
    async def running(self, brains: Brains, kinds: Sequence[Job]) -> AsyncIterator[None]:
        seat, store, settings = self._seat, self._core.store, self._seat.settings
        await store.write(ANY_WORKSPACE, partial(sealing_key.check, self._core.sealer))
        client = await _connect(seat)
        relay = Relay(store, client, settings.queue, settings.takeover_seconds)
        chores = [_kept_up(Broadcast(store.hub, seat.database).run)]
        if self._tenancy:
            await self._tenancy.report()
            reporting = partial(self._tenancy.keep_reporting, settings.takeover_seconds)
            chores += [_kept_up(reporting), _kept_up(self._tenancy.keep_sweeping)]
        if seat.role == "brain":
            self._brains = brains
            self._runner = Runner(
                store, client, settings.queue, kinds, settings.takeover_seconds, settings.drain_seconds
            )
            chores += [_kept_up(relay.poll), self._runner.worker.run()]
        async with self._directory.client, relay.running(), asyncio.TaskGroup() as group:
            tasks = [group.create_task(chore) for chore in chores]
            yield
            for task in tasks:
                task.cancel()

    async def is_busy(self) -> bool:
        """Whether any node has a job to run."""
        due, _ = await self._core.store.read(ANY_WORKSPACE, jobs.survey)
        return bool(due)

    async def drain(self) -> None:
        """Runs when the node is told to stop, while it still answers."""
        logger.info("draining", role=self._seat.role)
        if self._tenancy:
            await self._tenancy.drain(self._seat.settings.drain_seconds)
        if self._runner and self._brains:
            stopping = asyncio.create_task(self._runner.worker.shutdown())
            await asyncio.sleep(0.1)  # Until it has stopped asking for work, or it would be handed its own.
            self._brains.leave()
            with suppress(TimeoutError):  # It would wait for Temporal, which may be away.
                await asyncio.wait_for(stopping, self._seat.settings.drain_seconds + PARTING_SECONDS)


async def _connect(seat: Seat) -> Client:
    namespace = seat.settings.namespace
    # Its warnings are about retries and takeovers, which are routine here, and they bypass our log's format.
    quiet = Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="error")))
    try:
        client = await Client.connect(
            seat.temporal, namespace=namespace, tls=seat.settings.tls, identity=seat.name, runtime=quiet
        )
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=namespace))
    except RPCError as error:
        raise Misconfigured(f"cluster.namespace = {namespace!r}: {error.message}") from None
    except (RuntimeError, ValueError):
        raise Misconfigured(f"cluster.temporal = {seat.temporal!r}: Temporal does not answer there.") from None
    return client


async def _kept_up(chore: Callable[[], Awaitable[None]]) -> None:
    """A fault in a chore must not take the node's sessions down with it."""
    while True:
        try:
            await chore()
        except Exception:
            logger.exception("unexpected error")
        await asyncio.sleep(1)

"""What a session gets of packages: a mount, a grant, and a head start on its builds."""

import asyncio
import os
from collections.abc import Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog

from corral.domain.binds import Bind
from corral.domain.errors import Unavailable
from corral.domain.profile import Profile
from corral.domain.resources.environments import CloudConfig, Environment, Limited
from corral.domain.scope import Scope
from corral.egress import Grant
from corral.features.packages import cargo, gem, go, npm, pip, toolchains
from corral.features.packages.apt import Apt
from corral.features.packages.builds import Builds
from corral.features.packages.host_tools import HostTools
from corral.features.packages.installer import Installer, not_installed
from corral.features.packages.manager import CONFIG, Manager
from corral.features.packages.settings import PackageSettings
from corral.features.packages.survey import Survey
from corral.hands import Hands
from corral.hands.mounting import merged
from corral.net import Network
from corral.ports import Mounted, Offer
from corral.store import ANY_WORKSPACE, Store, Tx, placements, records, sessions

MANAGERS: tuple[Manager, ...] = (Apt(), npm.Npm(), pip.Pip(), cargo.Cargo(), gem.Gem(), go.Go())

_COLLECT_SECONDS = 3600
_PROMPT = "You can install packages with {}. apt-get and sudo do not work."

_log = structlog.get_logger()


class Provision:
    name = "packages"

    def __init__(self, settings: PackageSettings, store: Store, hands: Hands, network: Network, folder: Path) -> None:
        isolated, errands = hands.isolated, hands.errands
        self._store, self._isolated, self._node_name = store, isolated, hands.node_name
        self._managers = [manager for manager in MANAGERS if isolated and manager.name in settings.packages.managers]
        tools = HostTools(os.environ, toolchains.search_path(settings.toolchains))
        self._toolchains = toolchains.mounted(settings.toolchains)
        self._survey = Survey(self._managers, tools, network, folder / "registries")
        self._builds = Builds(folder / "builds", settings.packages)
        seconds = settings.packages.build_seconds
        self._installer = Installer(self._managers, tools, self._survey, self._builds, network, errands, seconds)
        self._begun: set[tuple[str, object]] = set()
        self._chores: set[asyncio.Task[Any]] = set()
        self._spawn(self._collect())

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        """It has no tools. Being asked means that a turn has begun, so builds can run while the model thinks."""
        environment, toolset = scope.environment, scope.agent.toolset
        if not (toolset and toolset.config("bash").enabled and self._has_registries(environment.sandbox)):
            return Offer()
        if (version := (environment.id, environment.updated_at)) not in self._begun:
            self._begun.add(version)
            self._spawn(self._mounted(scope))
        usable = " and ".join(
            f"`{manager.name} install`" for manager in self._managers if manager.name in ("npm", "pip")
        )
        return Offer(prompt=_PROMPT.format(usable)) if usable and not profile.short_prompt else Offer()

    async def prepare(self, scope: Scope, folder: Path) -> Mounted:
        if self._isolated:
            return await self._mounted(scope)
        cause = "The unsafe-host sandbox cannot mount them. Use bubblewrap, or install them on the host."
        problems = [not_installed(kind, cause) for kind in scope.environment.sandbox.packages.declared()]
        return replace(self._toolchains, binds=(), problems=problems)

    async def grant(self, workspace_id: str, session_id: str) -> Grant:
        def environment(tx: Tx) -> Environment:
            return records.get(tx, Environment, sessions.get(tx, session_id).setup.environment_id)

        if not self._managers:
            return Grant()
        return await self.grant_in((await self._store.read(workspace_id, environment)).sandbox)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        self._survey.close()
        await self._builds.close()

    async def grant_in(self, config: CloudConfig) -> Grant:
        if not self._has_registries(config):
            return Grant()
        return await self._survey.grant(unrestricted=not isinstance(config.networking, Limited))

    async def _mounted(self, scope: Scope) -> Mounted:
        base = self._toolchains
        if self._has_registries(scope.environment.sandbox):
            await self.grant_in(scope.environment.sandbox)  # Here, so that the sandbox's first request finds it ready.
            base = merged([base, Mounted([Bind(self._survey.folder, CONFIG)])])
        base = merged([base, Mounted(environment=pip.ENVIRONMENT | npm.ENVIRONMENT)])
        # Last, so that what the agent installs by itself is found first.
        return merged([await self._installer.install(scope, base), Mounted(environment=npm.OWN_MODULES)])

    def _has_registries(self, config: CloudConfig) -> bool:
        allowed = not isinstance(config.networking, Limited) or config.networking.allow_package_managers
        return allowed and bool(self._managers)

    async def _collect(self) -> None:
        while True:
            self._begun.clear()
            try:
                rows = await self._store.read(ANY_WORKSPACE, lambda tx: placements.on_node(tx, self._node_name))
                await self._builds.collect({row.session_id for row in rows})
            except (Unavailable, OSError) as error:
                _log.warning("package builds not collected", cause=str(error))
            await asyncio.sleep(_COLLECT_SECONDS)

    def _spawn(self, work: Coroutine[Any, Any, object]) -> None:
        self._chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(self._chores.discard)

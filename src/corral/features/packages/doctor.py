"""What `corral doctor` says of packages and toolchains. It sends no request to a registry."""

import asyncio
import os
import tempfile
from functools import partial
from pathlib import Path

from corral.features.packages import file_hosts, survey, toolchains
from corral.features.packages.host_tools import HostTools
from corral.features.packages.installer import run_on
from corral.features.packages.manager import Manager, Run
from corral.features.packages.provision import MANAGERS
from corral.features.packages.settings import PackageSettings, Toolchain
from corral.hands import Errand
from corral.net import Network
from corral.sandbox import Check, throwaway
from corral.sandbox.backend import Backend, Spec
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import Folder
from corral.sandbox.protocol import Exit
from corral.sandbox.settings import Limits


def diagnose(settings: PackageSettings, backend: Backend, limits: Limits, network: Network) -> list[Check]:
    """It runs an event loop of its own. Where no sandbox runs it says nothing, since another check says that."""

    async def errand(wanted: Errand) -> Exit:
        folder = Folder(Path(tempfile.mkdtemp(dir=scratch)))
        spec = Spec("doctor", folder, limits, wanted.binds, wanted.environment)
        return await throwaway.run(backend, spec, wanted.argv, wanted.seconds)

    async def check(manager: Manager) -> Check:
        if manager.name not in settings.packages.managers:
            return Check(f"{manager.name} packages", True, "Switched off in packages.managers.")
        return await _of_manager(manager, tools, network, run, Path(tempfile.mkdtemp(dir=scratch)))

    async def everything() -> list[Check]:
        try:
            await errand(Errand(["true"], 60))
        except CannotStart:
            return []
        of_toolchains = [_of_toolchain(name, toolchain, errand) for name, toolchain in settings.toolchains.items()]
        present = [manager for manager in MANAGERS if manager.is_common or tools.in_sandbox(manager.name)]
        return await asyncio.gather(*map(check, present), *of_toolchains)

    if not backend.isolated:
        return [Check("packages", None, f"{backend.name} cannot install an environment's packages.", "Use bubblewrap.")]
    tools = HostTools(os.environ, toolchains.search_path(settings.toolchains))
    run = partial(run_on, errand, toolchains.mounted(settings.toolchains))
    with tempfile.TemporaryDirectory(prefix="corral-") as scratch:
        return asyncio.run(everything())


async def _of_manager(manager: Manager, tools: HostTools, network: Network, run: Run, scratch: Path) -> Check:
    name = f"{manager.name} packages"
    registries = await asyncio.to_thread(survey.ask, manager, tools)
    try:
        if obstacle := await manager.obstacle(run, scratch) or registries.trouble:
            return Check(name, None, obstacle)
    except CannotStart as error:
        return Check(name, None, error.cause, error.remedy)
    if not registries.indexes:
        return Check(name, None, f"The host's {manager.name} names no registry on the network.")
    if denials := [denial for index in registries.indexes if (denial := await file_hosts.denial(network, index))]:
        remedy = "For a registry on a private address, add its range to allow_private in [egress]."
        return Check(name, None, f"{denials[0]}.", remedy)
    hosts = ", ".join(dict.fromkeys(index.host for index in registries.indexes))
    return Check(name, True, f"From {hosts}{', with credentials that stay outside' if registries.credentials else ''}.")


async def _of_toolchain(name: str, toolchain: Toolchain, run: Run) -> Check:
    title, alone = f"toolchain {name}", {name: toolchain}
    listing = Errand(["ls", "--", str(toolchain.path), *toolchains.search_path(alone)], 60)
    try:
        if (await run_on(run, toolchains.mounted(alone), listing)).code == 0:
            return Check(title, True, f"{toolchain.path}, read-only.")
    except CannotStart as error:
        return Check(title, False, error.cause, error.remedy)
    return Check(title, False, f"Sandboxes cannot read {toolchain.path}.", "Make it readable by all: chmod -R a+rX.")

"""Turns an environment's lists of packages into mounts, by way of the cache and, failing that, a sandbox."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from corral.domain import json
from corral.domain.binds import Bind
from corral.domain.events.session import Problem, RetryStatus
from corral.domain.resources.environments import Limited
from corral.domain.scope import Scope
from corral.egress import Grant
from corral.features.packages import file_hosts
from corral.features.packages.builds import Builds
from corral.features.packages.host_tools import HostTools
from corral.features.packages.manager import Manager, NotInstalled, Run
from corral.features.packages.survey import Survey
from corral.hands import Errand, Errands
from corral.hands.mounting import merged
from corral.net import Network
from corral.ports import Mounted
from corral.sandbox.errors import CannotStart
from corral.sandbox.protocol import Exit

_FORMAT = 1  # Raised when the same packages would be built differently.
_AFTER_APT = ("cargo", "gem", "go", "npm", "pip")
_HEAD, _TAIL = 600, 1800

# Other sandboxes may be other users. And what is published must be on the disk, or a power cut would spoil it for good.
_THEN_SEAL = 'prefix=$1; shift; "$@" && chmod -R a+rX "$prefix" && sync -f "$prefix"'


@dataclass(frozen=True, slots=True)
class Installer:
    managers: Sequence[Manager]
    tools: HostTools
    survey: Survey
    builds: Builds
    network: Network
    errands: Errands
    seconds: float

    async def install(self, scope: Scope, base: Mounted) -> Mounted:
        """`base` with the packages. System ones come first, since the others may need them to compile."""
        system = await self._add(scope, base, "apt")
        others = await asyncio.gather(*(self._add(scope, merged([base, system]), name) for name in _AFTER_APT))
        return merged([base, system, *others])

    async def _add(self, scope: Scope, base: Mounted, kind: str) -> Mounted:
        config = scope.environment.sandbox
        if not (names := sorted(set(config.packages.declared().get(kind, [])))):
            return Mounted()
        try:
            if not (manager := next((manager for manager in self.managers if manager.name == kind), None)):
                raise NotInstalled(f"The operator has left {kind} out of packages.managers.")
            key = await self._key(manager, names, base, await self.errands.prepare(config.image))
            make = partial(self._build, scope, base, manager, names)
            circumstances = config.networking.model_dump_json()
            return manager.mounted(
                await self.builds.get(scope.workspace_id, scope.session_id, key, circumstances, make)
            )
        except (NotInstalled, CannotStart) as error:
            return Mounted(problems=[not_installed(kind, error.message)])

    async def _key(self, manager: Manager, names: Sequence[str], base: Mounted, image_id: str) -> str:
        indexes = [index.url for index in (await self.survey.registries())[manager.name].indexes]
        files = [path.resolve() for path in manager.foundation(self.tools) if path.exists()]
        host = [[str(path), path.stat().st_size, path.stat().st_mtime_ns] for path in files]
        layers = [bind.source.parent.name for bind in base.binds if bind.layer]
        digest = hashlib.sha256(json.dumps([_FORMAT, names, indexes, image_id or host, layers])).hexdigest()
        return f"{manager.name}-{digest[:32]}"

    async def _build(self, scope: Scope, base: Mounted, manager: Manager, names: Sequence[str], files: Path) -> None:
        async def run(errand: Errand) -> Exit:
            return await run_on(self.errands.run, base, replace(errand, image=scope.environment.sandbox.image))

        registries = (await self.survey.registries())[manager.name]
        (scratch := files.with_name("scratch")).mkdir()
        if obstacle := await manager.obstacle(run, scratch) or registries.trouble:
            raise NotInstalled(obstacle)
        find = partial(file_hosts.find, self.network, manager, credentials=registries.credentials, names=names)
        findings = await asyncio.gather(*map(find, registries.indexes))

        networking = scope.environment.sandbox.networking
        allowed = networking.allowed_hosts if isinstance(networking, Limited) else []
        own = Grant(not isinstance(networking, Limited), frozenset(allowed).union(*(one.hosts for one in findings)))
        grant = Grant.merged([own, await self.survey.grant(unrestricted=own.unrestricted)])
        errand = manager.errand(names, self.tools, self.seconds)
        argv = ["sh", "-c", _THEN_SEAL, "sh", manager.prefix, *errand.argv]
        binds = [*errand.binds, Bind(files, manager.prefix, read_only=False)]
        ended = await run(replace(errand, argv=argv, binds=binds, grant=grant))
        if ended.code != 0:
            troubles = dict.fromkeys(f"{trouble}. " for one in findings for trouble in one.troubles)
            said = _both_ends(ended.output.strip()) or f"nothing, and gave exit code {ended.code}."
            raise NotInstalled(f"{''.join(troubles)}{manager.name} said:\n{said}")


async def run_on(run: Run, base: Mounted, errand: Errand) -> Exit:
    both = merged([base, Mounted(errand.binds, errand.environment)])
    return await run(replace(errand, binds=both.binds, environment=both.environment))


def _both_ends(output: str) -> str:
    """The proxy's refusals come first, and the package manager's verdict last."""
    return output if len(output) <= _HEAD + _TAIL else f"{output[:_HEAD]}\n[...]\n{output[-_TAIL:]}"


def not_installed(kind: str, cause: str) -> Problem:
    message = f"The environment's {kind} packages are not installed. {cause}"
    return Problem(type="unknown_error", message=message, retry_status=RetryStatus(type="retrying"))

"""Judging an attempt. It changes nothing but protected files, so after a crash it simply runs again."""

import asyncio
import os
import re
import shutil

from corral.api.core import Core
from corral.domain.resources.orders import Checked
from corral.domain.scope import Scope
from corral.features.orders import rules
from corral.features.orders.commands import timed
from corral.features.orders.files import Files
from corral.hands.checkpoints import is_noise
from corral.operations.orders import Progress
from corral.sandbox.folder import TREES
from corral.sandbox.snapshots import Snapshot, shown

_MOST_PATHS = 200
_OWN_PROGRAMS = f"{TREES['home']}/.local/bin/"
_SYSTEM_PATH = f"/usr/local/bin:{os.defpath}"
_INSTALLED_PROGRAM = re.compile(r"/\.(local|venv)/bin/[^/]+$")
_START_UP_HOOK = re.compile(r"/site-packages/(site|user)customize\b")


class Verification:
    def __init__(self, core: Core, scope: Scope, progress: Progress) -> None:
        self._core, self._scope, self._progress, self._order = core, scope, progress, progress.stored.order
        self._files = Files(core, scope.workspace_id, scope.session_id)

    async def attempt(self) -> Checked:
        workbench, order = self._core.hands.workbench, self._order
        mounted = await workbench.at_rest(self._scope)
        baseline, present, restored = await self.restore()
        out_of_scope, checks = await self._out_of_scope(baseline, present), []
        if order.verify:
            honest = await asyncio.to_thread(_without_impostors, baseline, present)
            async with workbench.on_copy(self._scope, honest, mounted) as execute:
                checks = [await timed(execute, command) for command in order.verify]
        return Checked(
            attempt=len(self._progress.attempts) + 1,
            passed=not out_of_scope and all(check.exit_code == 0 for check in checks),
            checks=checks,
            restored=_shown([path for path in restored if not is_noise(path)]),
            out_of_scope=_shown(out_of_scope),
        )

    async def restore(self) -> tuple[Snapshot, Snapshot, list[str]]:
        """In the session itself, or `apply` would bring a gutted test home.

        Returns the files that the agent was given, those that it now has, and the paths that were restored.
        """
        present = await self._files.saved()
        baseline = await self._files.baseline(self._progress, present)
        if paths := await asyncio.to_thread(rules.tampered, self._order.protect, baseline, present):
            wanted = await asyncio.to_thread(rules.taking, paths, baseline, present)
            await self._core.hands.workbench.put_back(self._scope, wanted, present)
            present = await self._files.saved()
        return baseline, present, paths

    async def _out_of_scope(self, baseline: Snapshot, present: Snapshot) -> list[str]:
        if self._order.scope is None:
            return []
        return await asyncio.to_thread(rules.outside, self._order.scope, await self._files.changes(baseline, present))


def _without_impostors(baseline: Snapshot, present: Snapshot) -> Snapshot:
    """Outside the work, where neither `scope` nor a diff would show them, these could pass any check."""

    def is_impostor(path: str) -> bool:
        if path.startswith(_OWN_PROGRAMS) and shutil.which(path.rpartition("/")[2], path=_SYSTEM_PATH):
            return True  # The agent's own programs come first on the PATH.
        return bool(_START_UP_HOOK.search(path) or (path in baseline.entries and _INSTALLED_PROGRAM.search(path)))

    changed = (path for path in present.changes_since(baseline) if path in present.entries and is_noise(path))
    impostors = list(filter(is_impostor, changed))
    return rules.taking(impostors, baseline, present) if impostors else present


def _shown(paths: list[str]) -> list[str]:
    return [shown(rules.relative(path)) for path in paths[:_MOST_PATHS]]

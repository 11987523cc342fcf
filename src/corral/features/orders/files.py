"""A session's files, as an order's rules and its receipt see them."""

import asyncio
from dataclasses import dataclass

from corral.api.core import Core
from corral.blobs.packs import Unpacker
from corral.features.orders import rules
from corral.hands.checkpoints import changed_work
from corral.operations.orders import Progress
from corral.sandbox import snapshots
from corral.sandbox.snapshots import Snapshot
from corral.store import checkpoints


@dataclass(frozen=True, slots=True)
class Files:
    core: Core
    workspace_id: str
    session_id: str

    async def saved(self, checkpoint_id: str | None = None) -> Snapshot:
        """By default, the latest."""
        service, session_id = self.core.checkpoints, self.session_id
        if checkpoint_id is None:
            found = await service.at(self.workspace_id, session_id, None)
        else:
            found = await self.core.store.read(
                self.workspace_id, lambda tx: checkpoints.named(tx, session_id, checkpoint_id)
            )
        return await service.snapshot(self.workspace_id, found)

    async def baseline(self, progress: Progress, present: Snapshot) -> Snapshot:
        """What the agent was given: the files after the setup, with the edits that the user has brought in since."""
        if not progress.prepared:
            return present
        service = self.core.checkpoints
        given = await service.snapshot(
            self.workspace_id, await service.at(self.workspace_id, self.session_id, progress.prepared.id)
        )
        if given.origin == present.origin or not present.origin:
            return given
        then, now = await self._sent(given), await self._sent(present)
        return await asyncio.to_thread(lambda: rules.taking(now.changes_since(then), now, given))

    async def changes(self, baseline: Snapshot, present: Snapshot) -> list[str]:
        """What a build leaves does not count, if the .gitignore files that the agent was given name it."""
        paths = await asyncio.to_thread(changed_work, baseline, present, await self._sent(present))
        added = [path for path in paths if path not in baseline.entries]
        built = await snapshots.ignored(baseline, Unpacker(self.core.blobs, self.workspace_id), added)
        return [path for path in paths if path not in built]

    async def _sent(self, files: Snapshot) -> Snapshot:
        return await self.core.checkpoints.stored(self.workspace_id, files.origin.tree if files.origin else None)

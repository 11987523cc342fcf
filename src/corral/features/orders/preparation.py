"""What happens before an order's first model request: its setup runs, and its sources are loaded."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from corral.api.core import Core
from corral.blobs.packs import Unpacker
from corral.context.budget import working_budget
from corral.domain.events import Event
from corral.domain.profile import Profile
from corral.domain.resources.orders import Check, Halted, Prepared, StoredOrder
from corral.domain.scope import Scope
from corral.features.orders import rules, sources, wording
from corral.features.orders.commands import timed
from corral.features.orders.files import Files
from corral.features.orders.halting import Deadlines, halt, open_order
from corral.ports import Mounted, Offer
from corral.sandbox.snapshots import shown
from corral.store import Store, Tx, records, sessions


@dataclass(slots=True)
class Inputs:
    """A `Mount` of variables alone."""

    store: Store
    name: str = "order"

    async def prepare(self, scope: Scope, folder: Path) -> Mounted:
        if (order_id := scope.work_order_id) is None:
            return Mounted()
        stored = await self.store.read(scope.workspace_id, lambda tx: records.get(tx, StoredOrder, order_id))
        return Mounted(environment=stored.order.variables)


@dataclass(frozen=True, slots=True)
class Preparation:
    """A `Toolset` with no tools. As part of the turn, its work can be interrupted and is taken up after a crash."""

    core: Core
    deadlines: Deadlines

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        if scope.parent_id or not (progress := await open_order(self.core.store, scope)):
            return Offer()
        await self.deadlines.set(scope.workspace_id, progress)
        stored, prompt = progress.stored, wording.rules(progress.stored.order)
        if progress.prepared and not stored.dry_run:
            return Offer(prompt=prompt)
        if progress.prepared:
            result: list[Event] | Halted = Halted(reason="dry_run", message="It was a dry run.")
        else:
            result = await self._prepare(scope, stored, working_budget(profile, scope.agent.context))
        if not isinstance(result, Halted):
            return Offer(prompt=prompt, events=result)
        why = result
        await self.core.store.write(scope.workspace_id, lambda tx: halt(tx, scope.session_id, why))
        never: asyncio.Future[Offer] = asyncio.Future()
        return await never  # The interrupt cancels this request, so no model is asked.

    async def _prepare(self, scope: Scope, stored: StoredOrder, budget: int) -> list[Event] | Halted:
        order = stored.order
        if order.inputs and stored.first_seq > 1:  # A sandbox from before the order lacks its variables.
            await self.core.hands.stop(scope.workspace_id, scope.session_id)
        setup = await self._set_up(scope, order.setup) if order.setup and not stored.dry_run else []
        if setup and setup[-1].exit_code != 0:
            return Halted(reason="setup", message=f"The setup failed: {setup[-1].command}", setup=setup)
        if not order.sources:
            return [Prepared(setup=setup, sources=[])]
        files = Files(self.core, scope.workspace_id, scope.session_id)
        found = await asyncio.to_thread(sources.find, order.sources, saved := await files.saved())
        if not (setup or all(found.values())):  # One may be in a repository that is not cloned yet.
            await self.core.hands.workbench.at_rest(scope)
            found = await asyncio.to_thread(sources.find, order.sources, saved := await files.saved())
        paths = list(dict.fromkeys(path for each in found.values() for path in each))
        if (missing := [each for each in found if not found[each]]) and not (stored.dry_run and order.setup):
            message = f"The session has no such source: {wording.listed(missing)}."
            return Halted(reason="sources", message=message, setup=setup)
        if len(paths) > sources.MOST_FILES:
            message = f"The sources are {len(paths):,} files, and an order may have {sources.MOST_FILES}."
            return Halted(reason="sources", message=message, setup=setup)
        notes = await sources.notes(paths, saved, Unpacker(self.core.blobs, scope.workspace_id), budget)
        return [Prepared(setup=setup, sources=[shown(rules.relative(path)) for path in paths]), *notes]

    async def _set_up(self, scope: Scope, commands: list[str]) -> list[Check]:
        """Stops at the first command that fails."""
        ids = scope.workspace_id, scope.session_id

        def discard_unsaved(tx: Tx) -> None:
            self.core.checkpoints.rewind(tx, scope.session_id, sessions.get(tx, scope.session_id).last_seq + 1)

        if self.core.hands.folder(*ids).root.exists():  # A setup that was cut short may have left half of its work.
            await self.core.store.write(scope.workspace_id, discard_unsaved)
            await self.core.checkpoints.restore(*ids)
        done: list[Check] = []
        async with self.core.hands.workbench.in_place(scope) as execute:
            for command in commands:
                done.append(await timed(execute, command))
                if done[-1].exit_code != 0:
                    break
        return done

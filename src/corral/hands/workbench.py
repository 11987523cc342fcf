"""The server's own work on a session's files: commands in its sandbox or on a copy, and putting files back."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from corral.domain.scope import Scope
from corral.hands import mounting
from corral.hands.errands import Errand, Errands, Execute, execute
from corral.hands.grants import granted
from corral.hands.hand import Hand
from corral.hands.node import Node
from corral.ports import Mounted
from corral.sandbox import snapshots
from corral.sandbox.folder import Folder
from corral.sandbox.snapshots import EMPTY, Snapshot

_NO_CALL = ""


class Workbench:
    """For a session none of whose threads has a call running."""

    def __init__(self, node: Node, errands: Errands, hand: Callable[[str, str], Hand]) -> None:
        self._node, self._errands, self._hand = node, errands, hand

    async def at_rest(self, scope: Scope) -> Mounted:
        """Ends whatever runs in the sandbox and saves the files, with any clone that no call has needed yet."""
        hand = self._hand(scope.workspace_id, scope.session_id)
        await hand.stop()
        await hand.keeper.catch_up()
        mounted = await mounting.prepare(self._node, self._node.mounts, scope, hand.folder)
        await hand.keeper.mounted(bind.target for bind in mounted.binds)
        await hand.keeper.settle()
        return mounted

    @asynccontextmanager
    async def in_place(self, scope: Scope) -> AsyncIterator[Execute]:
        """The session's own sandbox. The files are saved at the end. An exception stops the sandbox instead."""
        hand = self._hand(scope.workspace_id, scope.session_id)
        with hand.in_use():
            sandbox = await hand.ready(scope)
            try:
                hand.access.call_begins()
                yield partial(execute, sandbox, hand.access, self._node.limits.max_command_seconds)
            except BaseException:
                await hand.stop()
                raise
            hand.access.call_ended()
            await hand.keeper.save()

    @asynccontextmanager
    async def on_copy(self, scope: Scope, files: Snapshot, mounted: Mounted) -> AsyncIterator[Execute]:
        """A throwaway sandbox with these files, and the session's mounts, network and secrets."""
        node = self._node

        async def furnish(folder: Folder) -> None:
            folder.create()
            await snapshots.restore(node.blobs, scope.workspace_id, snapshots.roots_of(folder), files, EMPTY)

        binds = [replace(bind, read_only=True) for bind in mounted.binds]
        grant = await granted(node.grants, scope.workspace_id, scope.session_id)
        image = scope.environment.sandbox.image
        errand = Errand((), node.limits.max_command_seconds, binds, mounted.environment, grant, furnish, image)
        async with self._errands.opened(errand) as run:
            yield run

    async def put_back(self, scope: Scope, wanted: Snapshot, present: Snapshot) -> None:
        """Makes the session's files these, and saves them. If it is cut short, it can be done again."""
        hand = self._hand(scope.workspace_id, scope.session_id)

        async def restore() -> None:
            await hand.stop()
            await hand.keeper.catch_up()
            with hand.keeper.writing(_NO_CALL, None):
                roots = snapshots.roots_of(hand.folder)
                await snapshots.restore(self._node.blobs, scope.workspace_id, roots, wanted, present)
            await hand.keeper.save()

        # A message that cancels this must not find the files half written, so the cancellation waits.
        restoring = self._node.spawn(restore())
        try:
            await asyncio.shield(restoring)
        finally:
            await asyncio.wait([restoring])

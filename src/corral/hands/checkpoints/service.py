"""What the rest of the server does with checkpoints."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

from corral.domain.errors import Invalid
from corral.domain.scope import Scope
from corral.hands.checkpoints.keeper import Keeper
from corral.hands.checkpoints.noise import changed_files
from corral.hands.node import Node
from corral.ports import EVERY_STOP, Verdict
from corral.sandbox import snapshots
from corral.sandbox.snapshots import Snapshot
from corral.store import Tx, checkpoints, log, sessions
from corral.store.checkpoints import Checkpoint

_SNAPSHOTS_KEPT = 2


class Checkpoints:
    """It is also the `Gate` that keeps a thread from going idle with files unsaved."""

    name = "checkpoint"

    def __init__(self, node: Node, keeper: Callable[[str, str], Keeper]) -> None:
        self._node, self._keeper = node, keeper
        self._recent: dict[tuple[str, str | None], Snapshot] = {}
        self._listening = ExitStack()
        self._listening.enter_context(node.store.hub.listen(checkpoints.ORDERS, lambda ids: keeper(*ids).doubt()))

    def close(self) -> None:
        self._listening.close()

    def stops(self, scope: Scope) -> frozenset[str]:
        return frozenset() if self._keeper(scope.workspace_id, scope.session_id).is_saved else EVERY_STOP

    async def check(self, scope: Scope, stop: str) -> Verdict:
        await self._keeper(scope.workspace_id, scope.session_id).settle()
        return Verdict()

    async def save(self, workspace_id: str, session_id: str) -> None:
        """Saves the files as they are now, with what background jobs have written since the last step."""
        keeper = self._keeper(workspace_id, session_id)
        await keeper.settle()
        await keeper.save()

    def rewind(self, tx: Tx, session_id: str, before_seq: int) -> list[str]:
        """Orders the files back to what they were before that event, and returns the paths that will not be exact.

        The order covers the log as it stands, so the event that announces the rewind must have been saved.
        """
        return checkpoints.rewind(tx, session_id, before_seq)

    async def restore(self, workspace_id: str, session_id: str) -> None:
        """Stops the sandbox and carries out an order now, which would otherwise wait for the next call."""
        keeper = self._keeper(workspace_id, session_id)
        keeper.doubt()
        await keeper.catch_up()

    def inherit(self, tx: Tx, source_session_id: str, target_session_id: str, before_seq: int | None) -> None:
        """Starts a new session with another's files. If its log is a copy of the other's, it gets their past too."""
        checkpoints.inherit(tx, source_session_id, target_session_id, before_seq)

    async def changed(
        self, workspace_id: str, session_id: str, *, since: str | None = None, until: str | None = None
    ) -> list[str]:
        """The files that differ between two events, without noise. The present is the end of the last step."""
        old = await (self.at(workspace_id, session_id, since) if since else self.first(workspace_id, session_id))
        new = await self.at(workspace_id, session_id, until)
        if (old and old.manifest) == (new and new.manifest):
            return []
        earlier, later = await self.snapshot(workspace_id, old), await self.snapshot(workspace_id, new)
        return [snapshots.shown(path) for path in await asyncio.to_thread(changed_files, earlier, later)]

    async def present(self, workspace_id: str, session_id: str) -> Checkpoint | None:
        """The files as they are now or, while a call is writing them, as they were before its step."""
        if not self._keeper(workspace_id, session_id).is_written:
            await self.save(workspace_id, session_id)
        return await self._node.store.read(workspace_id, lambda tx: checkpoints.latest(tx, session_id))

    def known(self, workspace_id: str, session_id: str) -> Snapshot | None:
        """The files as they were last saved, if that can be told without a query."""
        return self._keeper(workspace_id, session_id).known

    async def first(self, workspace_id: str, session_id: str) -> Checkpoint | None:
        """What the session started with."""
        return await self._node.store.read(workspace_id, lambda tx: checkpoints.latest(tx, session_id, 1))

    async def at(self, workspace_id: str, session_id: str, event_id: str | None) -> Checkpoint | None:
        """The files as of an event. A step's writes count from the result of its last writing call."""

        def find(tx: Tx) -> Checkpoint | None:
            sessions.get(tx, session_id)
            if event_id is None:
                return checkpoints.latest(tx, session_id)
            if not (event := log.find(tx, session_id, event_id)):
                raise Invalid(f"Session {session_id} has no event {event_id[:80]!r}.")
            return checkpoints.latest(tx, session_id, event.seq + 1)

        found = await self._node.store.read(workspace_id, find)
        if (keeper := self._keeper(workspace_id, session_id)).is_saved:
            return found
        keeper.begin_saving()
        await keeper.wait()
        return await self._node.store.read(workspace_id, find)

    async def snapshot(self, workspace_id: str, checkpoint: Checkpoint | None) -> Snapshot:
        return await self.stored(workspace_id, checkpoint.manifest if checkpoint else None)

    async def stored(self, workspace_id: str, manifest: str | None) -> Snapshot:
        key = workspace_id, manifest
        snapshot = self._recent.pop(key) if key in self._recent else await snapshots.load(self._node.blobs, *key)
        return self.expect(workspace_id, snapshot)

    def expect(self, workspace_id: str, snapshot: Snapshot) -> Snapshot:
        """Keeps a snapshot at hand, as one that will soon be asked for."""
        self._recent[workspace_id, snapshot.digest] = snapshot
        if len(self._recent) > _SNAPSHOTS_KEPT:
            del self._recent[next(iter(self._recent))]
        return snapshot

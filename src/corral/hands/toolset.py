"""What the server sees of its hands."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from corral.blobs import Blobs
from corral.domain.hands import OWN
from corral.domain.profile import Profile
from corral.domain.resources.tools import AgentToolset
from corral.domain.scope import Scope
from corral.egress import Grant
from corral.egress.proxy import Proxy
from corral.hands import catalogue, further
from corral.hands.berths import Berths
from corral.hands.checkpoints import Checkpoints
from corral.hands.errands import Errands
from corral.hands.grants import GrantSource, granted
from corral.hands.hand import Hand
from corral.hands.node import ONLY_NODE, Node
from corral.hands.tools import Reader, Writer
from corral.hands.workbench import Workbench
from corral.net import Network
from corral.net.settings import Egress
from corral.ports import Mount, Offer, Tool
from corral.sandbox.backend import Process
from corral.sandbox.folder import Folder
from corral.sandbox.lifecycle import choose_backend
from corral.sandbox.probe import probe
from corral.sandbox.settings import SandboxSettings
from corral.store import ANY_WORKSPACE, Store, placements

_SHUTDOWN_SECONDS = 5

_log = structlog.get_logger()


class Hands:
    """The `Toolset` of bash, read, write, edit, glob and grep."""

    def __init__(
        self,
        store: Store,
        blobs: Blobs,
        settings: SandboxSettings,
        data_folder: Path,
        mounts: Sequence[Mount],
        grants: Sequence[GrantSource] = (),
        network: Network | None = None,
        node_name: str = ONLY_NODE,
    ) -> None:
        data_folder = data_folder.resolve()
        proxy = Proxy(network or Network(Egress()), data_folder / "egress")
        backend = choose_backend(settings)
        self.berths = berths = Berths(store, settings.max_sandboxes)
        self._node = Node(store, blobs, backend, settings.limits, data_folder, mounts, grants, proxy, berths, node_name)
        self.errands = Errands(self._node)
        self.checkpoints = Checkpoints(self._node, lambda *ids: self._hand(*ids).keeper)
        self.workbench = Workbench(self._node, self.errands, self._hand)
        # A hand stays for as long as it has a sandbox or a caller.
        self._hands: WeakValueDictionary[tuple[str, str, str], Hand] = WeakValueDictionary()
        self._specs = {
            (kind.name, brief): kind.spec(settings.limits, brief=brief)
            for kind in catalogue.KINDS
            for brief in (False, True)
        }

    async def start(self) -> None:
        """Returns at once. Calls wait for none of these: each finds its own sandbox, or the reason for having none."""
        self._node.spawn(_logged("sandbox probe failed", self._probe()))
        self._node.spawn(_logged("proxy not ready", self._node.proxy.prepare()))
        self._node.spawn(_logged("placements not reconciled", self._reconcile()))
        self._node.spawn(_logged("errands not swept", self.errands.sweep()))

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        if not (toolset := scope.agent.toolset):
            return Offer()
        ids, brief = (scope.workspace_id, scope.session_id), profile.short_prompt
        tools: list[Tool] = []
        for name, environment in scope.hands.items():
            if not environment.is_self_hosted:
                hand = self._hand(*ids, name)
                tools += (further.OnHand(tool, name, hand.folder) for tool in self._tools(hand, toolset, brief))
        if scope.environment.is_self_hosted:
            return Offer(tools)
        (hand := self._hand(*ids)).keeper.begin_saving()
        tools += self._tools(hand, toolset, brief)
        return Offer(tools, catalogue.prompt(self._node.backend, hand.folder, brief=brief)) if tools else Offer()

    @property
    def node_name(self) -> str:
        return self._node.name

    @property
    def isolated(self) -> bool:
        """If not, commands see the host's own paths, and nothing can be bound."""
        return self._node.backend.isolated

    async def prepare(self, scope: Scope) -> None:
        """Starts the sandbox, for a tool that needs what the mounts put in the workspace. Raises `CannotStart`."""
        await self._hand(scope.workspace_id, scope.session_id).ready(scope)

    async def grant(self, workspace_id: str, session_id: str) -> Grant:
        """All that the session may do on the network, as it stands now."""
        return await granted(self._node.grants, workspace_id, session_id)

    def folder(self, workspace_id: str, session_id: str) -> Folder:
        """It does not exist until the session has needed a sandbox."""
        return self._node.folder(workspace_id, session_id)

    @asynccontextmanager
    async def paused(self, workspace_id: str, session_id: str) -> AsyncIterator[bool]:
        """Holds back new writing calls, for one caller at a time. Yields whether none is running either."""
        hand = self._hand(workspace_id, session_id)
        async with hand.pause:
            yield not hand.keeper.is_written

    async def stop(self, workspace_id: str, session_id: str) -> None:
        """Stops the session's sandboxes, with any call in them. The files stay."""
        for hand in (self._hand(workspace_id, session_id), *self._further(workspace_id, session_id)):
            await hand.stop()

    async def end_abandoned(self) -> None:
        """Ends the sandboxes that were given up while this node was down."""
        store, here = self._node.store, partial(placements.on_node, node=self._node.name, abandoned=True)
        for row in await store.read(ANY_WORKSPACE, here):
            await self._node.backend.end(Process(row.pid, row.started), 0)
            release = partial(placements.release, session_id=row.session_id, hand=row.hand, incarnation=row.incarnation)
            await store.write(row.workspace_id, release)

    def sessions_on_disk(self) -> set[tuple[str, str]]:
        """The workspace and id of each."""
        root = self._node.folder().root
        found = (*root.glob("wrkspc_*/sesn_*"), *root.glob(f"wrkspc_*/{further.FOLDER}/sesn_*"))
        return {(path.relative_to(root).parts[0], path.name) for path in found}

    async def forget(self, workspace_id: str, session_id: str) -> None:
        """For a session that has been on another node: its sandbox here is stale, and its files may be."""
        hand = self._hand(workspace_id, session_id)
        await hand.stop()
        hand.keeper.doubt()
        await self._destroy_further(workspace_id, session_id)

    async def destroy(self, workspace_id: str, session_id: str) -> None:
        """Stops the sandbox of a deleted session and removes its files. It can be repeated."""
        await self._hand(workspace_id, session_id).destroy()
        await self._destroy_further(workspace_id, session_id)

    async def close(self) -> None:
        """Stops the idle sandboxes. Those with a running or uncollected call wait for the next server."""
        self._node.closing = True
        self.checkpoints.close()
        await asyncio.gather(*(hand.cancel_start() for hand in list(self._hands.values())))
        if self._node.tasks:
            await asyncio.wait(self._node.tasks, timeout=_SHUTDOWN_SECONDS)
        for task in self._node.tasks:
            task.cancel()
        await asyncio.gather(*(_logged("sandbox not stopped", hand.close()) for hand in list(self._hands.values())))
        await asyncio.gather(*self._node.tasks, return_exceptions=True)  # The proxy's last decisions.

    def _tools(self, hand: Hand, toolset: AgentToolset, brief: bool) -> Iterator[Tool]:
        for kind in catalogue.KINDS:
            if (config := toolset.config(kind.name)).enabled:
                tool, spec = Writer if kind.conduct.writes else Reader, self._specs[kind.name, brief]
                yield tool(spec, kind.conduct, kind.input, hand, self._node.limits, config.permission_policy)

    def _hand(self, workspace_id: str, session_id: str, name: str = OWN) -> Hand:
        hand = self._hands.get((workspace_id, session_id, name))
        if not hand:
            whose = self._node, workspace_id, session_id
            hand = Hand(*whose) if name == OWN else further.further_hand(*whose, name)
            self._hands[workspace_id, session_id, name] = hand
        return hand

    def _further(self, workspace_id: str, session_id: str) -> list[Hand]:
        """Those that have files here. A deleted session cannot be asked for their names."""
        folders = self._node.folder(workspace_id, further.FOLDER, session_id).root.glob("*")
        return [self._hand(workspace_id, session_id, folder.name) for folder in folders]

    async def _destroy_further(self, workspace_id: str, session_id: str) -> None:
        for hand in self._further(workspace_id, session_id):
            await hand.destroy()
        await asyncio.to_thread(self._node.folder(workspace_id, further.FOLDER, session_id).remove)

    async def _probe(self) -> None:
        for check in await probe(self._node.backend, self._node.limits, self._node.folder("probe")):
            if not check.ok:
                report = _log.error if check.ok is False else _log.warning
                report(check.name, detail=check.detail, remedy=check.remedy)

    async def _reconcile(self) -> None:
        """Takes over the sandboxes that the last server left, and clears the rows of those that are gone."""
        rows = await self._node.store.read(ANY_WORKSPACE, lambda tx: placements.on_node(tx, self._node.name))
        await asyncio.gather(*(self._hand(row.workspace_id, row.session_id, row.hand).find() for row in rows))


async def _logged(failure: str, work: Awaitable[None]) -> None:
    try:
        await work
    except Exception:
        _log.exception(failure)

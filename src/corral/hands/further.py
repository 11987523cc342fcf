"""A sandbox for a further cloud environment. It has that environment's packages and network, and files of its own."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from corral.domain.blocks import TextBlock
from corral.domain.hands import on_hand
from corral.domain.resources.environments import Environment
from corral.domain.scope import Scope
from corral.egress import Grant
from corral.hands.checkpoints import Keeper
from corral.hands.grants import OfEnvironment
from corral.hands.hand import Hand, Kit
from corral.hands.node import Node
from corral.ports import Call, Outcome, Tool
from corral.sandbox.folder import Folder
from corral.store import Tx, records, sessions

FOLDER = "hands"

_FILES = "files"
_FILES_LOST = "[Note from the sandbox: This hand has moved to another machine, and its earlier files are gone.]"


def further_hand(node: Node, workspace_id: str, session_id: str, name: str) -> Hand:
    kit = Kit(
        name,
        node.folder(workspace_id, FOLDER, session_id, name),
        [mount for mount in node.mounts if isinstance(mount, OfEnvironment)],
        [_Granted(node, name)],
    )
    return Hand(node, workspace_id, session_id, kit, _Unkept)


class OnHand(Tool):
    """A sandbox tool under its hand's name, in a lane of that hand's own."""

    def __init__(self, tool: Tool, name: str, folder: Folder) -> None:
        self._tool, self._name, self._folder = tool, name, folder
        self.spec, self.permission = replace(tool.spec, name=on_hand(tool.spec.name, name)), tool.permission
        self.conduct = tool.conduct.model_copy(update={"lane": on_hand("sandbox", name)})

    async def bind(self, scope: Scope) -> str:
        return await self._tool.bind(self._there(scope))

    def bound(self, scope: Scope) -> str | None:
        return self._tool.bound(self._there(scope))

    async def run(self, call: Call) -> Outcome:
        outcome = await self._tool.run(replace(call, scope=self._there(call.scope)))
        if not self._folder.root.exists():
            return outcome
        # The log remembers which folder the calls have run in, so a new one is noticed.
        if not (mark := self._folder.root / "id").exists():
            mark.write_text(secrets.token_hex(8))
        files = mark.read_text()
        notes = [TextBlock(text=_FILES_LOST)] if call.memo.get(_FILES, files) != files else []
        return replace(outcome, content=[*outcome.content, *notes], memo=outcome.memo | {_FILES: files})

    async def stop(self, call: Call) -> Outcome:
        return await self._tool.stop(replace(call, scope=self._there(call.scope)))

    def _there(self, scope: Scope) -> Scope:
        return replace(scope, environment=scope.hands[self._name], vault_ids=())


@dataclass(frozen=True, slots=True)
class _Granted:
    node: Node
    name: str

    async def grant(self, workspace_id: str, session_id: str) -> Grant:
        def environment(tx: Tx) -> Environment:
            return records.get(tx, Environment, sessions.get(tx, session_id).setup.hands[self.name])

        config = (await self.node.store.read(workspace_id, environment)).sandbox
        sources = (source for source in self.node.grants if isinstance(source, OfEnvironment))
        return Grant.merged([await source.grant_in(config) for source in sources])


class _Unkept(Keeper):
    """A session has one line of checkpoints, and that is its own sandbox's."""

    @property
    def is_current(self) -> bool:
        return True

    @contextmanager
    def writing(self, call_id: str, incarnation: str | None) -> Iterator[None]:
        yield

    async def mounted(self, mount_points: Iterable[str]) -> None:
        pass

"""Reads guides and skills from the last checkpoint: that needs no sandbox, and no link can lead to the host."""

import asyncio
import re
from collections.abc import Sequence
from functools import partial

import structlog

from corral.blobs import Blobs
from corral.blobs.packs import Unpacker
from corral.context.units import Exchange
from corral.domain.errors import CorralError
from corral.domain.resources.session_resources import WORKSPACE
from corral.domain.scope import Scope
from corral.hands import Hands
from corral.models.lru import Lru
from corral.operations.instructions.finding import Document, Survey, survey_of
from corral.sandbox.snapshots import Snapshot
from corral.store import Quick, Store, checkpoints

_NAMED = re.compile(r"(agents|claude|skill)\.md", re.IGNORECASE)
_KEPT_SURVEYS, _KEPT_WAKES, _KEPT_CHARACTERS = 512, 4096, 4_000_000

_log = structlog.get_logger()


def takes_instructions(scope: Scope) -> bool:
    """A grader takes none from the workspace, which the agent under review can write."""
    return bool(scope.agent.toolset) and not (scope.assignment and scope.assignment.role == "grader")


class Instructions:
    def __init__(self, store: Store, blobs: Blobs, hands: Hands) -> None:
        self._store, self._blobs, self._hands = store, blobs, hands
        self._surveys, self._of_wakes = Lru[Survey](_KEPT_SURVEYS), Lru[Survey](_KEPT_WAKES)
        self._texts = Lru[str](_KEPT_CHARACTERS)

    async def survey(self, scope: Scope, last_calls: Sequence[Exchange]) -> Survey:
        """It costs a query for each wake, and none for a step.

        Files are saved while the model thinks, so a new one shows a step late, unless the last calls name its kind.
        """
        ids = scope.workspace_id, scope.session_id
        survey = self._of_wakes.get(scope.wake)
        try:
            if any(map(_may_write_one, last_calls)):
                await self._hands.checkpoints.at(*ids, None)  # Waits for the save that is under way.
            if snapshot := self._hands.checkpoints.known(*ids):
                survey = await self._surveyed(scope.workspace_id, snapshot)
            elif not survey:
                survey = await self._stored(*ids)
        except CorralError as error:  # The session's next call reports that its files are lost.
            _log.warning("workspace not surveyed", session_id=scope.session_id, cause=error.message)
        self._of_wakes.put(scope.wake, survey := survey or Survey())
        return survey

    async def read(self, scope: Scope, documents: Sequence[Document]) -> list[str]:
        unpacker, texts = Unpacker(self._blobs, scope.workspace_id), []
        for document in documents:
            if (text := self._texts.get(key := (scope.workspace_id, document.start))) is None:
                try:
                    text = (await unpacker.read(document.start)).decode("utf-8-sig", "replace")
                except CorralError as error:
                    text = f"[It cannot be read: {error.message}]"
                text = "[It is not UTF-8 text. Tell the user.]" if "\0" in text else text.replace("\r\n", "\n")
                self._texts.put(key, text, len(text) + 1)
            texts.append(text)
        return texts

    def root(self, scope: Scope) -> str:
        """Where the agent's commands find /workspace."""
        if self._hands.isolated:
            return str(WORKSPACE)
        return str(self._hands.folder(scope.workspace_id, scope.session_id).tree("workspace"))

    def path(self, scope: Scope, path: str) -> str:
        """A path in /workspace, as the agent's commands have to give it."""
        return self.root(scope) + path.removeprefix(str(WORKSPACE))

    async def _stored(self, workspace_id: str, session_id: str) -> Survey:
        if not (
            latest := await self._store.read(workspace_id, Quick(partial(checkpoints.latest, session_id=session_id)))
        ):
            return Survey()
        if survey := self._surveys.get((workspace_id, latest.manifest)):
            return survey
        return await self._surveyed(workspace_id, await self._hands.checkpoints.snapshot(workspace_id, latest))

    async def _surveyed(self, workspace_id: str, snapshot: Snapshot) -> Survey:
        if not (survey := self._surveys.get(key := (workspace_id, snapshot.digest))):
            self._surveys.put(key, survey := await asyncio.to_thread(survey_of, snapshot))
        return survey


def _may_write_one(exchange: Exchange) -> bool:
    call = exchange.call
    subject = call.input.get("command" if call.name == "bash" else "file_path")
    return call.name in ("bash", "write", "edit") and isinstance(subject, str) and bool(_NAMED.search(subject))

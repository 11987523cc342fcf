"""A session's working copy of one store, and the keeping of the two in step.

A sync sends the edits, which the store merges, and then fetches what the store has. No one step can change both the
database and the files. So each half first writes down what it is about to do, and the next sync finishes that.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from corral.domain.errors import Invalid
from corral.domain.ids import new_id
from corral.domain.resources.memories import Memory, check_room
from corral.features.memory import news
from corral.features.memory.applying import Edit, apply
from corral.features.memory.journal import Changes, Journal, State
from corral.features.memory.tree import Tree
from corral.store import Store, Tx, memories

_BATCH = 100


@dataclass(frozen=True, slots=True)
class Synced:
    head: int
    """The stamp of the last change that was fetched."""
    notes: Sequence[tuple[int, str]] = ()
    troubles: Mapping[str, str] = field(default_factory=dict)


class WorkingCopy:
    """Only one sync may run at a time, and none while a call writes."""

    def __init__(self, store: Store, workspace_id: str, resource_id: str, store_id: str, folder: Path) -> None:
        self._store, self._workspace_id, self._resource_id, self._store_id = store, workspace_id, resource_id, store_id
        self.tree, self._journal = Tree(folder / "files"), Journal(folder)

    async def sync(self) -> Synced:
        state = await asyncio.to_thread(self._recover)
        before = state.model_copy(deep=True)
        await self._send(state)
        edits, troubles = await asyncio.to_thread(self._scan, state)
        for paths in _batches(list(edits)):
            state.outgoing = new_id("batch"), {path: edits[path] for path in paths}
            await asyncio.to_thread(self._journal.save, state)
            troubles |= await self._send(state)
        head, unplaced = await self._fetch(state)
        troubles = unplaced | troubles
        if fresh := {path: why for path, why in troubles.items() if state.troubles.get(path) != why}:
            state.note(news.about_files(fresh))
        state.troubles = troubles
        if state != before:
            await asyncio.to_thread(self._finish, state)
        return Synced(head, state.notes, troubles)

    def _recover(self) -> State:
        if not self.tree.root.exists():  # Without its bases, a lost folder is not taken for the deletion of all.
            self._journal.reset()
            self.tree.root.mkdir()
        state = self._journal.load()
        if state.incoming:
            self._count_arrivals(state)
        return state

    def _scan(self, state: State) -> tuple[Changes, dict[str, str]]:
        """The edits, with deletions first, and the files that cannot be memories."""
        edits: Changes = {}
        troubles, count = {}, 0
        for path in dict.fromkeys([*state.bases, *self.tree.paths()]):
            try:
                check_room(count)  # Or a repository cloned into the folder would be sent, and refused, at every step.
                if (digest := self.tree.digest(path)) != state.bases.get(path):
                    text = self.tree.read(path)
                    edits[path] = None if text is None else self._journal.keep(text)
                count += digest is not None
            except Invalid as error:
                troubles[news.spelled(path)] = news.unsaved(error.message)
        return dict(sorted(edits.items(), key=lambda edit: edit[1] is not None)), troubles

    async def _send(self, state: State) -> dict[str, str]:
        """Returns the edits that the store refused. They remain edits, so the next sync sends them again."""
        if not state.outgoing:
            return {}
        (batch_id, changes), text = state.outgoing, self._journal.text
        edits = await asyncio.to_thread(
            lambda: {path: Edit(text(state.bases.get(path)), text(digest)) for path, digest in changes.items()}
        )
        receipt = await self._store.write(self._workspace_id, lambda tx: apply(tx, self._resource_id, batch_id, edits))
        state.advance({path: digest for path, digest in changes.items() if path not in receipt.refusals})
        state.outgoing = state.head = None
        if receipt.conflicts:
            state.note(news.about_files({path: f"Conflict. {why}" for path, why in receipt.conflicts.items()}))
        await asyncio.to_thread(self._journal.save, state)
        return {path: news.unsaved(why) for path, why in receipt.refusals.items()}

    async def _fetch(self, state: State) -> tuple[int, dict[str, str]]:
        """Returns the store's stamp, and the memories that could not be made files."""

        def survey(tx: Tx) -> tuple[int, dict[str, str]]:
            if (head := memories.head(tx, self._store_id)) == state.head:
                return head, state.bases
            return head, {memory.path: memory.content_sha256 for memory in memories.listed(tx, self._store_id)}

        head, wanted = await self._store.read(self._workspace_id, survey)
        gone = [path for path in state.bases if path not in wanted]
        troubles: dict[str, str] = {}
        for paths in _batches([*gone, *(path for path in wanted if wanted[path] != state.bases.get(path))]):
            read = partial(memories.listed, store_id=self._store_id, content=True, paths=paths)
            found = await self._store.read(self._workspace_id, read)
            troubles |= await asyncio.to_thread(self._receive, state, paths, {each.path: each for each in found})
        state.head = head if state.bases == wanted else None
        return head, troubles

    def _receive(self, state: State, paths: Sequence[str], found: Mapping[str, Memory]) -> dict[str, str]:
        for path in paths:
            text = found[path].content if path in found else None
            state.incoming[path] = None if text is None else self._journal.keep(text)
            self._journal.write_draft(path, text or "")
        self._journal.save(state)
        troubles = {}
        for path, digest in state.incoming.items():
            try:
                if self.tree.digest(path) != state.bases.get(path):  # An edit that has yet to be saved stays.
                    continue
                if digest:
                    self.tree.place(path, self._journal.draft(path))
                elif path in state.bases:
                    self.tree.remove(path)
                    self._journal.draft(path).unlink()
            except (Invalid, OSError) as error:
                why = error.message if isinstance(error, Invalid) else f"{error.strerror}."
                troubles[path] = f"The store's version cannot be put here. {why}"
        self._count_arrivals(state)
        return troubles

    def _count_arrivals(self, state: State) -> None:
        arrived = {path: new for path, new in state.incoming.items() if not self._journal.draft(path).exists()}
        state.advance(arrived)
        state.incoming, state.head = {}, None
        self._journal.save(state)

    def _finish(self, state: State) -> None:
        self._journal.save(state)
        self._journal.sweep(state.bases.values())


def _batches(paths: Sequence[str]) -> Iterator[Sequence[str]]:
    return (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))

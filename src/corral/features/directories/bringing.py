"""Merging the user's later edits into a session's files, and telling the model."""

import asyncio
import time
from collections.abc import Sequence

from corral.domain import json
from corral.domain.errors import Conflict
from corral.domain.events.model import Notice
from corral.domain.ids import new_id
from corral.domain.resources.sessions import RequiresAction
from corral.features.directories import history
from corral.features.directories.models import BroughtIn
from corral.features.directories.sides import TOP, Sides, leaf, same
from corral.operations.send import lock_unarchived
from corral.sandbox.snapshots import WORKSPACE, Draft, Entry, Snapshot, shown
from corral.sandbox.snapshots.snapshot import PIECE_BYTES
from corral.store import Tx, checkpoints, inbox, threads
from corral.store.append import Hold, announce, extending
from corral.store.checkpoints import Checkpoint
from corral.worktree import bundles, git, merging

_MOST_NAMED = 50


class Merge:
    """`prepare` does the slow part, and `commit` is one transaction. The folder follows at the next call."""

    def __init__(self, sides: Sides, tree: Snapshot, blobs: Sequence[str]) -> None:
        self._sides, self._tree, self._blobs = sides, tree, list(blobs)
        self._draft = Draft(sides.who.core.blobs, sides.who.workspace_id, sides.files, tree)
        self._edits: dict[str, str] = {}
        self._conflicts: dict[str, str] = {}
        self._commits = ""
        self._manifest: str | None = None

    async def prepare(self, source: str) -> None:
        base, tree = await self._sides.base(source), self._tree
        paths = [
            path
            for path in await asyncio.to_thread(tree.changes_since, base)
            if not git.is_gits_own(path) and (leaf(base, path) or leaf(tree, path))
        ]
        for path in sorted(paths, key=lambda path: leaf(tree, path) is not None):  # Deletions make room.
            await self._merge(path, base)
        self._commits = history.follow(self._draft, self._sides.files, self._sides.sent, tree)
        if paths or self._commits:
            merged, blobs = await self._draft.seal(tree.origin)
            self._manifest, self._blobs = merged.digest, sorted({*self._blobs, *blobs})

    def commit(self, tx: Tx) -> BroughtIn:
        conflicts = [_name(path) for path in self._conflicts]
        event = BroughtIn(tree=self._tree.digest or "", changes=len(self._edits), conflicts=conflicts[:_MOST_NAMED])
        if not self._manifest:
            return event
        session = lock_unarchived(tx, session_id := self._sides.session_id)
        busy = session.status != "idle" or isinstance(session.standing.stop_reason, RequiresAction)
        latest, merged_with = checkpoints.latest(tx, session_id), self._sides.checkpoint
        moved_on = (latest and latest.id) != (merged_with and merged_with.id)
        if busy or moved_on or inbox.pending(tx, session_id, session.primary_thread_id):
            raise Conflict("The agent is at work on its files, so they cannot be changed now.")
        announce(tx, session_id, [event])
        covers = session.last_seq + 1
        if words := self._words():
            thread = threads.claim(tx, session_id, session.primary_thread_id)
            with extending(tx, Hold(session_id, thread.id, thread.epoch, thread.last_seq)) as log:
                log.add(Notice(text=words))
            covers = log.last_seq  # A rewind takes back both the edits and the word of them, or neither.
        checkpoints.add(tx, session_id, Checkpoint(new_id("ckpt"), "ordered", covers, self._manifest, (), self._blobs))
        tx.signal(checkpoints.ORDERS, (tx.workspace_id, session_id))
        return event

    async def _merge(self, path: str, base: Snapshot) -> None:
        sides = base, self._tree, self._sides.files
        was, user, agent = (leaf(side, path) for side in sides)
        if same(user, agent):
            return
        self._edits[path] = "deleted" if not user else "changed" if was else "added"
        if same(was, agent):
            self._put(path, user)
        elif agent and agent.size > bundles.MOST_BYTES:
            self._set_aside(path)
            self._put(path, user)
        else:
            await self._merge_contents(path, user, agent, sides)

    async def _merge_contents(
        self, path: str, user: Entry | None, agent: Entry | None, sides: Sequence[Snapshot]
    ) -> None:
        original, users, agents = [await self._sides.version(side, path) for side in sides]
        merged = await asyncio.to_thread(merging.merge, original, users, agents)
        if merged.aside:
            self._set_aside(path)
        elif merged.conflict:
            self._conflicts[path] = "has conflict markers" if agent else "you had deleted it, and it is back"
        if merged.version in (None, users):
            self._put(path, user if merged.version else None)
        elif merged.version and merged.version != agents:
            _, content, mode = merged.version
            pieces = (content[start : start + PIECE_BYTES] for start in range(0, len(content), PIECE_BYTES))
            await self._draft.store(self._draft.write(path, mode, time.time_ns(), pieces))

    def _put(self, path: str, entry: Entry | None) -> None:
        entries = self._draft.entries
        if not entry:
            entries.pop(path, None)
            return
        folder = path
        while (folder := folder.rpartition("/")[0]) != WORKSPACE:
            if folder in entries and entries[folder].kind != "directory":
                self._set_aside(folder)
        if path in entries and entries[path].kind == "directory":
            inside = [name for name in entries if name.startswith(f"{path}/")]
            if any(entries[name].kind != "directory" for name in inside):
                self._set_aside(path, inside)
            for name in inside:
                entries.pop(name, None)
        # Build tools go by the time, and the user may have saved it before the agent last built.
        entries[path] = entry._replace(mtime_ns=time.time_ns()) if entry.kind == "file" else entry

    def _set_aside(self, path: str, inside: Sequence[str] = ()) -> None:
        entries = self._draft.entries
        aside = next(name for name in merging.asides(path) if name not in entries and name not in self._tree.entries)
        for name in (path, *inside):
            entries[aside + name.removeprefix(path)] = entries.pop(name)
        self._conflicts[path] = f"your version is now {json.text(_name(aside))}"

    def _words(self) -> str:
        sections = [
            _listed(f"The user has edited their directory. These edits are now merged into {WORKSPACE}:", self._edits),
            _listed("These clash with your own changes. Resolve them first:", self._conflicts),
            self._commits,
        ]
        return "\n\n".join(filter(None, sections))


def _listed(heading: str, remarks: dict[str, str]) -> str:
    lines = [f"- {json.text(_name(path))}: {remarks[path]}" for path in sorted(remarks)[:_MOST_NAMED]]
    more = [f"- and {len(remarks) - _MOST_NAMED:,} more"] if len(remarks) > _MOST_NAMED else []
    return "\n".join([heading, *lines, *more]) if lines else ""


def _name(path: str) -> str:
    return shown(path.removeprefix(TOP))[:500]

"""What a merge in either direction starts from: the session's files, and what they last shared with a directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from corral.api.caller import Caller
from corral.blobs.packs import Unpacker
from corral.domain import json
from corral.sandbox import snapshots
from corral.sandbox.snapshots import WORKSPACE, Entry, Snapshot
from corral.store import log
from corral.store.checkpoints import Checkpoint
from corral.worktree.merging import Version

TOP = f"{WORKSPACE}/"

_APPLIED, _BROUGHT_IN = "corral.directory_applied", "corral.directory_brought_in"


@dataclass(frozen=True, slots=True)
class Sides:
    who: Caller
    session_id: str
    checkpoint: Checkpoint | None
    files: Snapshot
    sent: Snapshot
    """The directory as it was last sent or, without one, what the session started with."""
    unpacker: Unpacker

    @classmethod
    async def at(cls, who: Caller, session_id: str, checkpoint: Checkpoint | None) -> Self:
        service, blobs = who.core.checkpoints, who.core.blobs
        files = await service.snapshot(who.workspace_id, checkpoint)
        if files.origin:
            sent = await service.stored(who.workspace_id, files.origin.tree)
        else:
            sent = await service.snapshot(who.workspace_id, await service.first(who.workspace_id, session_id))
        return cls(who, session_id, checkpoint, files, sent, Unpacker(blobs, who.workspace_id))

    async def base(self, source: str) -> Snapshot:
        """What was sent, with whatever this session has applied to that directory since.

        A rewind does not take an apply back, so the next one replaces the abandoned work. A fork has applied nothing.
        """
        entries = await self.who.read(lambda tx: log.of_types(tx, self.session_id, (_APPLIED, _BROUGHT_IN), after=0))
        tree = self._last_applied(entries, source)
        return await snapshots.load(self.who.core.blobs, self.who.workspace_id, tree) if tree else self.sent

    async def version(self, snapshot: Snapshot, path: str) -> Version | None:
        if not (entry := leaf(snapshot, path)):
            return None
        content = await snapshot.content(entry, self.unpacker)
        return Version("link", content) if entry.kind == "link" else Version("file", content, entry.mode)

    def _last_applied(self, entries: Sequence[log.Entry], source: str) -> str | None:
        wanted = self.session_id, source, self.sent.digest or ""
        for event in (json.loads(entry.body) for entry in reversed(entries)):
            if event["type"] == _BROUGHT_IN and event["tree"] == self.sent.digest:
                break
            if event["type"] == _APPLIED and (event["session_id"], event["source"], event["sent_tree"]) == wanted:
                return str(event["tree"])
        return None


def leaf(snapshot: Snapshot, path: str) -> Entry | None:
    """As in git, only files and links count."""
    entry = snapshot.entries.get(path)
    return entry if entry and entry.kind in ("file", "link") else None


def same(one: Entry | None, other: Entry | None) -> bool:
    return one.reads_as(other) if one else other is None

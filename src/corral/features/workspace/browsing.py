"""Listing, comparing and reading the files of checkpoints. No sandbox is needed, nor the session's folder."""

import asyncio
import posixpath
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from corral.api.caller import Caller
from corral.blobs.packs import Unpacker
from corral.domain.errors import Invalid, NotFound
from corral.features.workspace import patches
from corral.features.workspace.models import Change, ContentQuery, Diff, DiffQuery, Item, Tree, TreeQuery
from corral.hands.checkpoints import Checkpoints, changed_files
from corral.operations import self_hosted
from corral.sandbox.snapshots import ROOTS, Entry, Snapshot, shown
from corral.store import checkpoints

PAGE_CHARACTERS = 4 * 2**20
"""A page ends early once its paths and patches are this long."""

_START, _NOTHING = "start", "empty"
_ROOTS = dict.fromkeys(ROOTS, Entry("directory", 0o755))


@dataclass(frozen=True, slots=True)
class _Position:
    """Later pages are of the same checkpoint, however the session has moved on."""

    checkpoint: str
    snapshot: Snapshot
    offset: int

    def after(self, count: int, total: int) -> str | None:
        return f"{self.checkpoint}.{self.offset + count}" if self.offset + count < total else None


class Browser:
    def __init__(self, service: Checkpoints) -> None:
        self._service = service

    async def tree(self, who: Caller, session_id: str, query: TreeQuery) -> Tree:
        here = await self._position(who, session_id, query.at, query.page)

        def page() -> Tree:
            entries, top = {**_ROOTS, **here.snapshot.entries}, _normal(query.path)
            if not (paths := _within(top, entries)):
                raise NotFound(f"There is no {query.path[:200]!r} among the session's files at that point.")
            deepest = top.count("/") + query.depth if query.depth else None
            paths = [path for path in paths if shown(path) != top or entries[path].kind != "directory"]
            paths = sorted(path for path in paths if not deepest or path.count("/") <= deepest or path in _ROOTS)
            items, room = [], PAGE_CHARACTERS
            for path in paths[here.offset : here.offset + query.limit]:
                items.append(Item.of(path, entries[path]))
                if (room := room - len(path)) < 0:
                    break
            next_page = here.after(len(items), len(paths))
            return Tree(data=items, next_page=next_page, checkpoint=here.checkpoint, total=len(paths))

        return await asyncio.to_thread(page)

    async def diff(self, who: Caller, session_id: str, query: DiffQuery) -> Diff:
        here = await self._position(who, session_id, query.at, query.page)
        earlier, later = await self.snapshot(who, session_id, query.since), here.snapshot
        paths = await asyncio.to_thread(
            lambda: _within(_normal(query.path), changed_files(earlier, later, with_noise=query.all))
        )
        unpacker = Unpacker(who.core.blobs, who.workspace_id) if query.patches else None
        changes: list[Change] = []
        room = PAGE_CHARACTERS
        for path in paths[here.offset : here.offset + query.limit]:
            changes.append(change := await patches.change(path, earlier, later, unpacker))
            if (room := room - 3 * len(path) - len(change.patch or "")) < 0:
                break
        next_page = here.after(len(changes), len(paths))
        return Diff(data=changes, next_page=next_page, checkpoint=here.checkpoint, total=len(paths))

    async def content(self, who: Caller, session_id: str, query: ContentQuery) -> tuple[int, AsyncIterator[bytes]]:
        """A file's size and bytes."""
        snapshot, path = await self.snapshot(who, session_id, query.at), _normal(query.path)
        escaped = (entry for name, entry in snapshot.entries.items() if shown(name) == path)
        if not (entry := snapshot.entries.get(path) or _ROOTS.get(path) or next(escaped, None)):
            raise NotFound(f"There is no {path[:200]!r} among the session's files at that point.")
        if not entry.is_saved:
            raise Invalid(f"path: {path[:200]!r} could not be saved ({entry.flaw}).")
        if entry.kind != "file":
            raise Invalid(f"path: {path[:200]!r} is a {entry.kind}, not a file.")
        return entry.size, snapshot.read(entry, Unpacker(who.core.blobs, who.workspace_id))

    async def snapshot(self, who: Caller, session_id: str, at: str | None) -> Snapshot:
        return (await self._position(who, session_id, at, None)).snapshot

    async def _position(self, who: Caller, session_id: str, at: str | None, page: str | None) -> _Position:
        offset = 0
        if page is not None:
            if not (cursor := re.fullmatch(r"(\w{1,40})\.([0-9]{1,9})", page)):
                raise Invalid("page: not a cursor that this list gave out")
            at, offset = cursor[1], int(cursor[2])
        await who.read(lambda tx: self_hosted.require_files_here(tx, session_id, "Looking at the files"))
        service, ids = self._service, (who.workspace_id, session_id)
        if at is None:
            found = await service.present(*ids)
        elif at in (_START, _NOTHING):
            found = await service.first(*ids) if at == _START else None
        else:
            found = await who.read(lambda tx: checkpoints.named(tx, session_id, at)) or await service.at(*ids, at)
        return _Position(found.id if found else _NOTHING, await service.snapshot(who.workspace_id, found), offset)


def _normal(path: str) -> str:
    """With no slash at the end, so the top is the empty string."""
    return posixpath.normpath("/" + path.lstrip("/")).rstrip("/")


def _within(top: str, paths: Iterable[str]) -> list[str]:
    return [path for path in paths if f"{shown(path)}/".startswith(f"{top}/")]

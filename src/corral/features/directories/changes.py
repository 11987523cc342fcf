"""What the agent has done to its copy, as far as its user would want it back."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Sequence

from corral.domain.errors import TooLarge
from corral.features.directories.models import Applied, AppliedParams
from corral.features.directories.sides import TOP, Sides, leaf
from corral.hands.checkpoints import changed_work
from corral.sandbox import snapshots
from corral.sandbox.snapshots import Draft, Snapshot, shown
from corral.worktree import bundles, git
from corral.worktree.bundles import Header


async def since(base: Snapshot, sides: Sides) -> list[str]:
    """New files count unless they are ignored, or lie in a cache that the directory did not have."""
    files = sides.files

    def candidates() -> list[str]:
        unknown = set(files.inexact()) - {path for path, entry in files.entries.items() if entry.is_saved}
        return [
            path
            for path in changed_work(base, files, base)
            if path.startswith(TOP) and not git.is_gits_own(path) and (leaf(base, path) or leaf(files, path))
            if not (unknown and unknown.intersection(_lineage(path)))  # What could not be read has not been deleted.
        ]

    paths = await asyncio.to_thread(candidates)
    ignored = await snapshots.ignored(files, sides.unpacker, [path for path in paths if not leaf(base, path)])
    return [path for path in paths if path not in ignored]


def bundle(base: Snapshot, sides: Sides, paths: Sequence[str]) -> AsyncIterator[bytes]:
    """Each file as it was, and then as it is. Raises `TooLarge` at once."""
    sizes = {path: entry.size for path in paths if (entry := leaf(sides.files, path))}
    if sum(sizes.values()) > bundles.MOST_BYTES:
        raise TooLarge(
            f"The changed files have more than {bundles.MOST_BYTES >> 20} MiB, and the largest is "
            f"{shown(max(sizes, key=sizes.__getitem__))[:200]}. Have the agent delete some, or add them to .gitignore."
        )

    async def pieces() -> AsyncIterator[bytes]:
        for path in paths:
            name = path.removeprefix(TOP)
            for snapshot in (base, sides.files):
                if not (entry := leaf(snapshot, path)):
                    yield Header(name, "absent").line()
                elif entry.kind == "link":
                    target = os.fsencode(entry.target)
                    yield Header(name, "link", len(target), 0).line() + target
                else:
                    yield Header(name, "file", entry.size, entry.mode).line()
                    async for piece in snapshot.read(entry, sides.unpacker):
                        yield piece

    return pieces()


async def applied(sides: Sides, params: AppliedParams) -> tuple[Applied, list[str]]:
    """The event that moves the base of later merges, and the blobs that it needs."""
    base, left_out = await sides.base(params.source), set(params.left_out)
    draft = Draft(sides.who.core.blobs, sides.who.workspace_id, base, sides.files)
    draft.entries = {path: entry for path, entry in draft.entries.items() if entry.kind != "directory"}
    for path in await since(base, sides):
        if shown(path.removeprefix(TOP)) not in left_out:
            draft.entries.pop(path, None)
            if entry := leaf(sides.files, path):
                draft.entries[path] = entry
    tree, blobs = await draft.seal(None)
    trees = {"sent_tree": sides.sent.digest or "", "tree": tree.digest}
    return Applied.model_validate({"session_id": sides.session_id, "source": params.source, **trees}), blobs


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]

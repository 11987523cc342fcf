"""From an uploaded bundle to a stored tree."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from typing import IO

from starlette.requests import Request

from corral.api.caller import Caller
from corral.api.uploads import Upload
from corral.domain.errors import Invalid, TooLarge, Unavailable
from corral.features.directories.models import Sent
from corral.sandbox.snapshots import WORKSPACE, Draft, Entry, Origin, Snapshot
from corral.sandbox.snapshots.snapshot import PIECE_BYTES
from corral.worktree import bundles

# Beyond the limits that people are told: headers, git's own files, and the deletions in a bundle of edits.
_LARGEST_BUNDLE = bundles.MOST_BYTES + 64 * 2**20
_MOST_HEADERS = 2 * bundles.MOST_FILES + 100
_MOST_FOLDERS = 2 * bundles.MOST_FILES
_AT_A_TIME = 2**20


async def receive(who: Caller, request: Request, sent: Sent, base: Snapshot) -> tuple[Snapshot, list[str]]:
    """`base` as the bundle changes it, and the blobs that this needs."""
    draft = Draft(who.core.blobs, who.workspace_id, base)
    try:
        with tempfile.TemporaryFile(buffering=_AT_A_TIME) as bundle:
            held = bytearray()
            async for chunk in Upload(request, _LARGEST_BUNDLE).content():
                held += chunk
                if len(held) >= _AT_A_TIME:
                    await asyncio.to_thread(bundle.write, held)
                    held.clear()
            bundle.write(held)
            bundle.seek(0)
            await draft.store(_unpack(bundle, draft))
    except OSError as error:
        raise Unavailable(f"The directory cannot be stored right now: {error.strerror}.") from error
    return await draft.seal(Origin("", sent.source, sent.commit))


def _unpack(bundle: IO[bytes], draft: Draft) -> Iterator[bytes]:
    draft.entries = {path: entry for path, entry in draft.entries.items() if entry.kind != "directory"}
    for count, header in enumerate(bundles.headers(bundle)):
        if count >= _MOST_HEADERS:
            raise _too_many()
        path, size = f"{WORKSPACE}/{os.fsdecode(os.fsencode(header.path))}", header.size
        if header.type == "file":
            pieces = (bundles.take(bundle, min(PIECE_BYTES, size - start)) for start in range(0, size, PIECE_BYTES))
            yield from draft.write(path, header.mode, header.mtime_ns, pieces)
        elif header.type == "absent":
            draft.entries.pop(path, None)
        elif b"\0" in (target := bundles.take(bundle, size)):
            raise Invalid(f"The bundle has a link with a NUL in its target: {header.path[:200]!a}")
        else:
            draft.entries[path] = Entry("link", target=os.fsdecode(target))
    _check_folders(draft)


def _check_folders(draft: Draft) -> None:
    folders = {WORKSPACE}
    for path in draft.entries:
        while (path := path.rpartition("/")[0]) not in folders:
            if path in draft.entries:
                raise Invalid(f"The bundle has files inside {path[:200]!a}, which is not a folder.")
            folders.add(path)
        if len(folders) > _MOST_FOLDERS:
            raise _too_many()


def _too_many() -> TooLarge:
    return TooLarge(f"A directory may have at most {bundles.MOST_FILES:,} files, in {_MOST_FOLDERS:,} folders.")

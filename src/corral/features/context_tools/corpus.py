"""The files that `search_files` looks through. They come from the store, so no link in a sandbox is followed."""

import asyncio
from functools import partial

from corral.api.core import Core
from corral.blobs.packs import Unpacker
from corral.domain.resources.memories import Memory
from corral.domain.resources.session_resources import FileCopy, MemoryStoreResource, Repository
from corral.domain.scope import Scope
from corral.hands.checkpoints import is_noise
from corral.operations import resources
from corral.sandbox import snapshots
from corral.search.files import File
from corral.store import memories


async def files_of(core: Core, scope: Scope) -> list[File]:
    """Memories, uploads and then the workspace, which is the order in which they are indexed."""
    read = partial(core.store.read, scope.workspace_id)
    attached = await read(partial(resources.of, session_id=scope.session_id))

    async def remembered(memory: Memory) -> bytes:
        version = await read(lambda tx: memories.version(tx, memory.memory_store_id, memory.memory_version_id))
        return (version.content or "").encode() if version else b""

    found = []
    for resource in attached:
        if isinstance(content := resource.content, MemoryStoreResource):
            for memory in await read(partial(memories.listed, store_id=content.memory_store_id)):
                path, size = resource.mount_path + memory.path, memory.content_size_bytes
                found.append(File(path, memory.content_sha256, size, partial(remembered, memory)))
        elif isinstance(content, FileCopy):
            fetch = partial(core.blobs.get, scope.workspace_id, content.digest)
            found.append(File(resource.mount_path, content.digest, content.size_bytes, fetch, content.filename))
    if any(isinstance(resource.content, Repository) for resource in attached):
        await core.hands.prepare(scope)  # They are cloned when a sandbox first starts.
    return found + await _of_workspace(core, scope)


async def _of_workspace(core: Core, scope: Scope) -> list[File]:
    checkpoint = await core.checkpoints.present(scope.workspace_id, scope.session_id)
    snapshot = await core.checkpoints.snapshot(scope.workspace_id, checkpoint)
    unpacker = Unpacker(core.blobs, scope.workspace_id)

    def candidates() -> dict[str, File]:
        return {
            path: File(
                snapshots.shown(path),
                f"{entry.size} {entry.pieces}",
                entry.size,
                partial(snapshot.content, entry, unpacker),
            )
            for path, entry in sorted(snapshot.entries.items())
            if entry.kind == "file" and entry.is_saved and not is_noise(path)
        }

    files = await asyncio.to_thread(candidates)
    ignored = await snapshots.ignored(snapshot, unpacker, files)
    return [file for path, file in files.items() if path not in ignored]

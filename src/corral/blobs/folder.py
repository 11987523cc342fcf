"""Blobs as files in a folder."""

import asyncio
import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from corral.blobs import durable
from corral.blobs.shelf import Stored, chunks_of, name_of, spool


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    async def check(self) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._root).close()

    async def put(self, workspace_id: str, data: bytes) -> str:
        def put() -> str:
            digest = hashlib.sha256(data).hexdigest()
            with self._draft(workspace_id) as draft:
                draft.write(data)
                self._keep(draft, self._path(workspace_id, digest))
            return digest

        return await asyncio.to_thread(put)

    async def put_stream(self, workspace_id: str, chunks: AsyncIterable[bytes]) -> Stored:
        with self._draft(workspace_id) as draft:
            stored = await spool(chunks, draft)
            await asyncio.to_thread(self._keep, draft, self._path(workspace_id, stored.digest))
        return stored

    async def get(self, workspace_id: str, digest: str, part: slice | None) -> bytes:
        def get() -> bytes:
            with self._path(workspace_id, digest).open("rb") as file:
                start, stop, _ = (part or slice(None)).indices(os.fstat(file.fileno()).st_size)
                file.seek(start)
                return file.read(stop - start)

        return await asyncio.to_thread(get)

    async def stream(self, workspace_id: str, digest: str) -> AsyncIterator[bytes]:
        (path := self._path(workspace_id, digest)).stat()

        async def chunks() -> AsyncIterator[bytes]:
            async for chunk in chunks_of(path.open("rb")):
                yield chunk

        return chunks()

    async def digests(self, workspace_id: str) -> set[str]:
        return await asyncio.to_thread(lambda: {path.name for path in (self._root / workspace_id).glob("??/*")})

    async def collect(self, workspace_id: str, in_use: Set[str], written_before: float, dry_run: bool) -> list[Stored]:
        def collect() -> Iterator[Stored]:
            for path in (self._root / workspace_id).glob("*/*"):
                if path.name not in in_use:
                    with suppress(FileNotFoundError), self._locked(fcntl.LOCK_EX):
                        if (status := path.stat()).st_mtime >= written_before:
                            continue
                        if not dry_run:
                            path.unlink()
                        yield Stored(path.name, status.st_size)

        return await asyncio.to_thread(list, collect())

    def _path(self, workspace_id: str, digest: str) -> Path:
        return self._root / workspace_id / name_of(digest)

    def _draft(self, workspace_id: str) -> IO[bytes]:
        """Collection takes one that a crash has left for a blob that nothing uses."""
        (drafts := self._root / workspace_id / "drafts").mkdir(parents=True, exist_ok=True)
        return tempfile.NamedTemporaryFile(dir=drafts)

    def _keep(self, draft: IO[bytes], path: Path) -> None:
        if not self._renew(path):
            path.parent.mkdir(exist_ok=True)
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
        # Also after a renewal: the first writer may not have got this far.
        for folder in path.parents[:4]:
            durable.sync(folder)

    def _renew(self, path: Path) -> bool:
        with suppress(FileNotFoundError), self._locked(fcntl.LOCK_SH):
            os.utime(path, (now := time.time(), now))
            return True
        return False

    @contextmanager
    def _locked(self, mode: int) -> Iterator[None]:
        """Keeps collection, which another process may run, from deleting a blob that `put` has just relied on."""
        with (self._root / "collect.lock").open("a+") as file:
            fcntl.flock(file, mode)
            yield

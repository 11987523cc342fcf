"""Blobs as files in a folder."""

import asyncio
import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import AsyncIterable, AsyncIterator, Set
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from corral.domain.errors import NotFound, Unavailable

GRACE_SECONDS = 3600
"""How long a blob is safe without a reference: the time that its writer has to commit one."""

_DIGEST = re.compile(r"[0-9a-f]{64}")
_CHUNK = 2**20


class Stored(NamedTuple):
    digest: str
    size: int


class Blobs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._renewing = threading.Lock()  # Keeps collection from deleting a blob that `put` has just relied on.

    async def put(self, workspace_id: str, data: bytes) -> str:
        """Returns the digest once the bytes are on disk."""
        try:
            return await asyncio.to_thread(self._put, workspace_id, data)
        except OSError as error:
            raise _cannot_store(error) from error

    async def get(self, workspace_id: str, digest: str) -> bytes:
        try:
            return await asyncio.to_thread(self._path(workspace_id, digest).read_bytes)
        except FileNotFoundError:
            raise _missing(digest) from None

    async def put_stream(self, workspace_id: str, chunks: AsyncIterable[bytes]) -> Stored:
        """Holds about a mebibyte at a time. If `chunks` raises, nothing is kept."""
        hashed, held = hashlib.sha256(), bytearray()

        def write(draft: IO[bytes]) -> None:
            hashed.update(held)
            draft.write(held)
            held.clear()

        def finish(draft: IO[bytes]) -> Stored:
            write(draft)
            self._keep(draft, self._path(workspace_id, hashed.hexdigest()))
            return Stored(hashed.hexdigest(), draft.tell())

        try:
            with self._draft(workspace_id) as draft:
                async for chunk in chunks:
                    held.extend(chunk)
                    if len(held) >= _CHUNK:
                        await asyncio.to_thread(write, draft)
                return await asyncio.to_thread(finish, draft)
        except OSError as error:
            raise _cannot_store(error) from error

    async def stream(self, workspace_id: str, digest: str) -> AsyncIterator[bytes]:
        """Raises `NotFound` at once, and not at the first chunk."""
        if not (path := self._path(workspace_id, digest)).exists():
            raise _missing(digest)

        async def chunks() -> AsyncIterator[bytes]:
            with path.open("rb") as file:
                while chunk := await asyncio.to_thread(file.read, _CHUNK):
                    yield chunk

        return chunks()

    async def copy_to(self, workspace_id: str, digest: str, target: Path) -> None:
        if not (path := self._path(workspace_id, digest)).exists():
            raise _missing(digest)
        await asyncio.to_thread(shutil.copyfile, path, target)

    async def collect(self, workspace_id: str, in_use: Set[str], as_of: float) -> int:
        """Deletes what was neither in use at `as_of` nor written in the grace period before. Returns the count."""
        return await asyncio.to_thread(self._collect, workspace_id, in_use, as_of - GRACE_SECONDS)

    def _path(self, workspace_id: str, digest: str) -> Path:
        if not _DIGEST.fullmatch(digest):
            raise NotFound(f"{digest!r} is not a blob's digest.")
        return self._root / workspace_id / digest[:2] / digest

    def _put(self, workspace_id: str, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        with self._draft(workspace_id) as draft:
            draft.write(data)
            self._keep(draft, self._path(workspace_id, digest))
        return digest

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
            sync_folder(folder)

    def _renew(self, path: Path) -> bool:
        with self._renewing, suppress(FileNotFoundError):
            os.utime(path, (now := time.time(), now))
            return True
        return False

    def _collect(self, workspace_id: str, in_use: Set[str], written_before: float) -> int:
        count = 0
        for path in (self._root / workspace_id).glob("*/*"):
            with self._renewing, suppress(FileNotFoundError):
                if path.name not in in_use and path.stat().st_mtime < written_before:
                    path.unlink()
                    count += 1
        return count


def _cannot_store(error: OSError) -> Unavailable:
    return Unavailable(f"A file cannot be stored right now: {error.strerror}.")


def _missing(digest: str) -> NotFound:
    return NotFound(f"Blob {digest} is missing from the data folder.")


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""Blobs as files in a folder."""

import asyncio
import hashlib
import os
import re
import tempfile
import threading
import time
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from corral.domain.errors import NotFound, Unavailable

GRACE_SECONDS = 3600
"""How long a blob is safe without a reference: the time that its writer has to commit one."""

_DIGEST = re.compile(r"[0-9a-f]{64}")


class Blobs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._renewing = threading.Lock()  # Keeps collection from deleting a blob that `put` has just relied on.

    async def put(self, workspace_id: str, data: bytes) -> str:
        """Returns the digest once the bytes are on disk."""
        try:
            return await asyncio.to_thread(self._put, workspace_id, data)
        except OSError as error:
            raise Unavailable(f"A file cannot be stored right now: {error.strerror}.") from error

    async def get(self, workspace_id: str, digest: str) -> bytes:
        try:
            return await asyncio.to_thread(self._path(workspace_id, digest).read_bytes)
        except FileNotFoundError:
            raise NotFound(f"Blob {digest} is missing from the data folder.") from None

    async def collect(self, workspace_id: str, in_use: Set[str], as_of: float) -> int:
        """Deletes what was neither in use at `as_of` nor written in the grace period before. Returns the count."""
        return await asyncio.to_thread(self._collect, workspace_id, in_use, as_of - GRACE_SECONDS)

    def _path(self, workspace_id: str, digest: str) -> Path:
        if not _DIGEST.fullmatch(digest):
            raise NotFound(f"{digest!r} is not a blob's digest.")
        return self._root / workspace_id / digest[:2] / digest

    def _put(self, workspace_id: str, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        path = self._path(workspace_id, digest)
        if not self._renew(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=path.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                Path(draft).replace(path)
            finally:
                Path(draft).unlink(missing_ok=True)
        # Also after a renewal: the first writer may not have got this far.
        for folder in path.parents[:4]:
            sync_folder(folder)
        return digest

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


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""What the server sees of its blobs, wherever they are."""

import asyncio
import os
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from corral.blobs.folder import Folder
from corral.blobs.shelf import Shelf, Stored
from corral.domain.errors import Misconfigured, NotFound, Unavailable

GRACE_SECONDS = 3600
"""How long a blob is safe without a reference: the time that its writer has to commit one."""

_DIGEST = re.compile(r"[0-9a-f]{64}")


class Blobs:
    def __init__(self, place: Path | str) -> None:
        """A folder, or `s3://bucket/prefix`."""
        with _at_start(place):
            self._shelf = _shelf(str(place))

    @classmethod
    async def open(cls, place: Path | str) -> Self:
        """Raises `Misconfigured` unless blobs can be written there."""
        blobs = cls(place)
        with _at_start(place):
            await blobs._shelf.check()
        return blobs

    async def put(self, workspace_id: str, data: bytes) -> str:
        """Returns the digest once the bytes are durable."""
        with _outages("stored"):
            return await self._shelf.put(workspace_id, data)

    async def put_stream(self, workspace_id: str, chunks: AsyncIterable[bytes]) -> Stored:
        """If `chunks` raises, nothing is kept."""
        with _outages("stored"):
            return await self._shelf.put_stream(workspace_id, chunks)

    async def get(self, workspace_id: str, digest: str, part: slice | None = None) -> bytes:
        """`part` is `slice(start, stop)`, or `slice(-length, None)` for the end."""
        if part and part.start == part.stop:
            return b""
        with _reading(digest):
            return await self._shelf.get(workspace_id, digest, part)

    async def stream(self, workspace_id: str, digest: str) -> AsyncIterator[bytes]:
        """Raises `NotFound` at once, and not at the first chunk."""
        with _reading(digest):
            return await self._shelf.stream(workspace_id, digest)

    async def copy_to(self, workspace_id: str, digest: str, target: Path) -> None:
        chunks = await self.stream(workspace_id, digest)
        with target.open("wb") as file:
            async for chunk in chunks:
                await asyncio.to_thread(file.write, chunk)

    async def digests(self, workspace_id: str) -> set[str]:
        with _outages("listed"):
            return await self._shelf.digests(workspace_id)

    async def collect(self, workspace_id: str, in_use: Set[str], as_of: float, dry_run: bool = False) -> list[Stored]:
        """Deletes, and returns, what was neither in use at `as_of` nor written in the grace period before."""
        with _outages("deleted"):
            return await self._shelf.collect(workspace_id, in_use, as_of - GRACE_SECONDS, dry_run)


def _shelf(place: str) -> Shelf:
    if "://" not in place:
        return Folder(Path(place).expanduser())
    if not re.fullmatch(r"s3://[\w.-]+(/[\w.=-]+)*/?", place, re.ASCII):
        raise OSError("It must be a folder, or a URL such as s3://bucket/prefix")
    try:
        from corral.blobs.bucket import Bucket
    except ImportError:
        raise OSError("S3 needs the `cluster` extra of the corral-agents package") from None
    return Bucket(place, os.environ)


@contextmanager
def _at_start(place: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        shown = re.sub(r"//.*@", "//***@", str(place))
        hint = " Check AWS_ENDPOINT_URL, AWS_REGION and the keys." if str(error).startswith("S3 ") else ""
        raise Misconfigured(f"blobs = {shown}: {error.strerror or error}.{hint}") from None


@contextmanager
def _outages(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"A file cannot be {what} right now: {error.strerror or error}.") from error


@contextmanager
def _reading(digest: str) -> Iterator[None]:
    if not _DIGEST.fullmatch(digest):
        raise NotFound(f"{digest!r} is not a blob's digest.")
    with _outages("read"):
        try:
            yield
        except FileNotFoundError:
            raise NotFound(f"Blob {digest} is missing from the server's storage.") from None

"""What a place for blobs has to offer."""

import asyncio
import hashlib
from collections.abc import AsyncIterable, AsyncIterator, Set
from typing import IO, NamedTuple, Protocol

CHUNK = 2**20


class Stored(NamedTuple):
    digest: str
    size: int


class Shelf(Protocol):
    """A blob that is not there raises `FileNotFoundError`, and any other failure another `OSError`."""

    async def check(self) -> None:
        """Tries all that a server will do here."""

    async def put(self, workspace_id: str, data: bytes) -> str: ...

    async def put_stream(self, workspace_id: str, chunks: AsyncIterable[bytes]) -> Stored: ...

    async def get(self, workspace_id: str, digest: str, part: slice | None) -> bytes: ...

    async def stream(self, workspace_id: str, digest: str) -> AsyncIterator[bytes]: ...

    async def digests(self, workspace_id: str) -> set[str]: ...

    async def collect(self, workspace_id: str, in_use: Set[str], written_before: float, dry_run: bool) -> list[Stored]:
        """Must not lose a blob that any process puts again meanwhile."""


def name_of(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


async def spool(chunks: AsyncIterable[bytes], draft: IO[bytes]) -> Stored:
    """Holds about a mebibyte at a time."""
    hashed, held = hashlib.sha256(), bytearray()

    def write() -> None:
        hashed.update(held)
        draft.write(held)
        held.clear()

    async for chunk in chunks:
        held.extend(chunk)
        if len(held) >= CHUNK:
            await asyncio.to_thread(write)
    await asyncio.to_thread(write)
    return Stored(hashed.hexdigest(), draft.tell())


async def chunks_of(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, CHUNK):
            yield chunk

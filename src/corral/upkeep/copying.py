"""Copies blobs between a folder, S3 and a backup."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass, field
from typing import Protocol

from corral.blobs import Stored
from corral.domain.errors import NotFound
from corral.store.census import Wanted

_AT_ONCE = 8


class Source(Protocol):
    async def stream(self, workspace_id: str, digest: str) -> AsyncIterator[bytes]: ...


class Target(Protocol):
    async def digests(self, workspace_id: str) -> set[str]: ...

    async def put_stream(self, workspace_id: str, chunks: AsyncIterable[bytes]) -> Stored: ...


@dataclass(slots=True)
class Copied:
    blobs: int = 0
    bytes: int = 0
    lost: list[str] = field(default_factory=list)
    """Those that the source lacks, or has with other bytes, as workspace/digest."""


def named(wanted: Wanted) -> set[str]:
    return {f"{workspace_id}/{digest}" for workspace_id, digests in wanted.items() for digest in digests}


async def copy_blobs(wanted: Wanted, source: Source, target: Target) -> Copied:
    """Passes over what the target has, so a second attempt goes on where the first stopped."""
    missing = [
        (workspace_id, digest)
        for workspace_id, digests in wanted.items()
        for digest in digests - await target.digests(workspace_id)
    ]
    copied = Copied()

    async def work() -> None:
        while missing:
            workspace_id, digest = missing.pop()
            try:
                stored = await target.put_stream(workspace_id, await source.stream(workspace_id, digest))
            except NotFound:
                stored = None
            if stored and stored.digest == digest:
                copied.blobs += 1
                copied.bytes += stored.size
            else:
                copied.lost.append(f"{workspace_id}/{digest}")

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(_AT_ONCE):
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return copied

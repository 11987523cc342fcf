"""Removes what is past its time. Servers do so daily, and `corral gc` at once. Any number may run together."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import structlog

from corral.blobs import Blobs
from corral.domain import clock
from corral.domain.errors import NotFound
from corral.operations import sessions
from corral.store import ANY_WORKSPACE, SNAPSHOTS, Store, Tx, census, memories, references
from corral.store import sessions as session_rows
from corral.upkeep import sandboxes
from corral.upkeep.settings import Days, Retention

_DAY = 86_400
_FIRST_AFTER_SECONDS = 300

logger = structlog.get_logger()


@dataclass(slots=True)
class Amount:
    count: int = 0
    bytes: int = 0

    def add(self, sizes: Collection[int]) -> None:
        self.count += len(sizes)
        self.bytes += sum(sizes)


@dataclass(slots=True)
class Removed:
    sessions: list[str] = field(default_factory=list)
    memory_versions: Amount = field(default_factory=Amount)
    sandboxes: Amount = field(default_factory=Amount)
    blobs: Amount = field(default_factory=Amount)
    snapshots: Amount = field(default_factory=Amount)


async def tidy(store: Store, blobs: Blobs, data: Path, keep: Retention, *, dry_run: bool = False) -> Removed:
    removed, transact = Removed(), store.read if dry_run else store.write
    for workspace_id in await store.read(ANY_WORKSPACE, lambda tx: census.workspace_ids(tx.connection)):
        since = _ago(keep.session_days)
        old = await store.read(workspace_id, partial(census.quiet_sessions, since=since))
        for session_id in old:
            if dry_run or await store.write(workspace_id, partial(_delete, session_id, since)):
                removed.sessions.append(session_id)

        prune = partial(memories.prune, replaced_before=_ago(keep.memory_version_days), dry_run=dry_run)
        removed.memory_versions.add(await transact(workspace_id, prune))

        folders = sandboxes.sweep(store, data, workspace_id, _ago(keep.sandbox_days), dry_run=dry_run)
        removed.sandboxes.add([size async for size in folders])

        as_of = time.time()
        in_use = await store.read(workspace_id, references.in_use)
        removed.blobs.add([blob.size for blob in await blobs.collect(workspace_id, in_use, as_of, dry_run)])

    for path in (data / SNAPSHOTS).glob("format-*"):
        if (status := path.stat()).st_mtime_ns // 1000 < _ago(keep.snapshot_days):
            removed.snapshots.add([status.st_size])
            if not dry_run:
                path.unlink(missing_ok=True)
    return removed


async def keep_tidy(store: Store, blobs: Blobs, data: Path, keep: Retention) -> None:
    """Not a job, because each node of a cluster has its own folders. A run that is cut short loses nothing."""
    await asyncio.sleep(_FIRST_AFTER_SECONDS)
    while True:
        try:
            if (removed := await tidy(store, blobs, data, keep)) != Removed():
                logger.info("removed old data", **asdict(removed) | {"sessions": len(removed.sessions)})
        except Exception:
            logger.exception("old data not removed")
        await asyncio.sleep(_DAY)


def _delete(session_id: str, quiet_since: int, tx: Tx) -> bool:
    try:
        session_rows.lock(tx, session_id)
    except NotFound:
        return False
    return bool(census.quiet_sessions(tx, quiet_since, [session_id]) and sessions.delete(tx, session_id))


def _ago(days: Days) -> int:
    return 0 if days == "forever" else clock.now() - days * _DAY * clock.SECOND

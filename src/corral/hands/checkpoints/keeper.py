"""Keeps one session's folder and its checkpoints in step."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import structlog

from corral.domain.errors import CorralError, Unavailable
from corral.domain.ids import new_event_id
from corral.hands.checkpoints import recording
from corral.hands.checkpoints.marks import Lineage, Marks
from corral.hands.checkpoints.recording import Moment, Overtaken, id_of
from corral.hands.node import Node
from corral.sandbox import snapshots
from corral.sandbox.snapshots import EMPTY, Snapshot
from corral.store import Quick, checkpoints
from corral.store.checkpoints import Checkpoint

_MOST_INEXACT = 100
_LONGEST_PATH = 1000

_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Write:
    call_id: str
    incarnation: str | None = None


class Keeper:
    """Scans and restores happen one at a time, and finish even if whoever asked for them is cancelled."""

    def __init__(self, node: Node, workspace_id: str, session_id: str, stop: Callable[[], Awaitable[None]]) -> None:
        self._node, self._workspace_id, self._session_id, self._stop_sandbox = node, workspace_id, session_id, stop
        self._folder = node.folder(workspace_id, session_id)
        self._roots, self._marks = snapshots.roots_of(self._folder), Marks(self._folder)
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._writers = self._doubts = 0
        self._unsaved = None if (call_id := self._marks.unsaved()) is None else _Write(call_id)
        self._lineage: Lineage | None = None
        """Set for as long as the folder is known to follow from `_latest`."""
        self._latest: Checkpoint | None = None
        self._snapshot = EMPTY
        self._news: list[str] = []

    @property
    def is_saved(self) -> bool:
        return not (self._unsaved or self._tasks)

    @property
    def is_current(self) -> bool:
        """Whether the folder is known to hold the files that the log says it does."""
        return self._lineage is not None and self._marks.is_whole()

    @property
    def is_written(self) -> bool:
        return self._writers > 0

    @property
    def known(self) -> Snapshot | None:
        """The last checkpoint's files, if they are in memory."""
        manifest = self._latest.manifest if self._latest else None
        return self._snapshot if self._lineage and self._snapshot.digest == manifest else None

    def take_news(self) -> list[str]:
        """What the model has yet to hear of lost files."""
        news, self._news = self._news, []
        return news

    def doubt(self) -> None:
        self._lineage = None
        self._doubts += 1

    @contextmanager
    def writing(self, call_id: str, incarnation: str | None) -> Iterator[None]:
        self._marks.set_unsaved(call_id)
        self._writers += 1
        try:
            yield
        finally:
            self._writers -= 1
            self._unsaved = _Write(call_id, incarnation)

    def begin_saving(self) -> None:
        """Of the writes that have ended, in the background."""
        if self._unsaved:
            self._alone(partial(self._quietly, self._save))

    async def wait(self) -> None:
        """For the work that has begun, however it ends."""
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def settle(self) -> None:
        """Returns once the writes of all calls that have ended are saved."""
        await self.wait()
        if self._unsaved:
            await self.save()

    async def save(self) -> None:
        await asyncio.shield(self._alone(self._save))

    async def catch_up(self) -> None:
        """Restores the folder if it is missing or behind the log. No call may run before this."""
        while not self.is_current:
            await asyncio.shield(self._alone(self._catch_up))

    async def mounted(self, mount_points: Iterable[str]) -> None:
        """Saves what the mounts have added, such as a clone, before a sandbox can change it."""

        async def save() -> None:
            if not (lineage := self._lineage):
                return
            has_past = self._unsaved or (self._latest and self._latest.manifest and self._latest.covers)
            is_start = lineage.mount_points is None and not has_past
            points = frozenset(mount_points) | (lineage.mount_points or frozenset())
            self._mark(lineage.model_copy(update={"mount_points": points}))
            await self._save(is_start=is_start)

        await asyncio.shield(self._alone(partial(self._quietly, save)))

    def _alone(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        async def run() -> None:
            try:
                async with self._lock:
                    await work()
            except OSError as error:
                raise Unavailable(f"The session's files cannot be saved or restored: {error.strerror}.") from error
            finally:
                self._tasks.discard(task)

        self._tasks.add(task := self._node.spawn(run()))
        return task

    async def _quietly(self, work: Callable[[], Awaitable[None]]) -> None:
        """Calls go on without a checkpoint: one of them may free the disk. The gate tries again, and reports."""
        try:
            await work()
        except (CorralError, OSError) as error:
            _log.warning("files not saved", session_id=self._session_id, cause=str(error))

    async def _save(self, *, is_start: bool = False) -> None:
        write, self._unsaved = self._unsaved, None
        try:
            try:
                await self._scan(write, is_start)
            except Overtaken:
                self.doubt()
                await self._scan(write, is_start)
        except BaseException:
            self._unsaved = self._unsaved or write
            raise
        if write and not (self._unsaved or self._writers):
            self._marks.set_unsaved(None)

    async def _scan(self, write: _Write | None, is_start: bool) -> None:
        if write and write.incarnation and self.is_current:
            then = Moment(self._latest, write.incarnation, None)  # A step that changed nothing costs no query.
        elif self._marks.is_whole():
            then = await self._look()
            then = replace(then, last_seq=0) if is_start else then
        else:
            return
        if not self._lineage or (mount_points := self._lineage.mount_points) is None:
            return
        record = partial(self._record, then, write.call_id if write else None, self._lineage)
        try:
            base = self._snapshot = await self._loaded(then.latest)
            taken = await snapshots.take(self._node.blobs, self._workspace_id, self._roots, base, mount_points)
        except (CorralError, OSError) as error:
            if not (then.latest and then.latest.kind == "failed"):
                manifest = then.latest.manifest if then.latest else None
                cause = error.message if isinstance(error, CorralError) else f"{error.strerror}."
                with suppress(CorralError, OSError):
                    await record(Checkpoint(new_event_id(), "failed", 0, manifest, list(self._roots)), 0, cause)
            raise
        if taken.changes or (then.latest and then.latest.kind == "failed"):
            inexact = [snapshots.shown(path)[:_LONGEST_PATH] for path in taken.snapshot.inexact()[:_MOST_INEXACT]]
            new = Checkpoint(new_event_id(), "saved", 0, taken.snapshot.digest, inexact, taken.blobs)
            await record(new, taken.changes, None)
        self._snapshot = taken.snapshot

    async def _record(
        self, then: Moment, call_id: str | None, lineage: Lineage, new: Checkpoint, changes: int, error: str | None
    ) -> None:
        self._mark(lineage.model_copy(update={"checkpoints": (id_of(then.latest), new.id)}))
        try:
            self._latest = await self._node.store.write(
                self._workspace_id,
                Quick(
                    lambda tx: recording.record(
                        tx, self._session_id, self._node.name, then, call_id, new, changes, error
                    )
                ),
            )
        except BaseException:
            self.doubt()  # It may have committed all the same.
            raise

    async def _catch_up(self) -> None:
        if self.is_current:
            return
        latest = (await self._look()).latest
        if self._lineage:
            return
        node, old = self._node, self._marks.lineage() or Lineage()
        lost = await node.store.read(
            self._workspace_id, lambda tx: checkpoints.unsaved_calls(tx, self._session_id, recording.MOST_LOST_CALLS)
        )
        await self._stop_sandbox()
        wanted = await self._loaded(latest)
        self._marks.drop_lineage()
        self._folder.create()
        if latest:
            wanted = await snapshots.restore(node.blobs, self._workspace_id, self._roots, wanted, self._snapshot)
        self._snapshot, self._unsaved = wanted, None
        self._marks.set_unsaved(None)
        self._marks.set_lineage(old.model_copy(update={"checkpoints": (id_of(latest),)}))
        if lost:
            self._news.append(recording.loss(lost))

    async def _look(self) -> Moment:
        """Compares the folder with the log."""
        doubts = self._doubts
        now = await self._node.store.read(self._workspace_id, Quick(lambda tx: recording.moment(tx, self._session_id)))
        if doubts != self._doubts:
            return await self._look()
        lineage = self._marks.lineage()
        self._latest = now.latest
        self._lineage = lineage if lineage and id_of(now.latest) in lineage.checkpoints else None
        return now

    def _mark(self, lineage: Lineage) -> None:
        self._marks.set_lineage(lineage)
        self._lineage = self._lineage and lineage

    async def _loaded(self, checkpoint: Checkpoint | None) -> Snapshot:
        manifest = checkpoint.manifest if checkpoint else None
        if manifest == self._snapshot.digest:
            return self._snapshot
        return await snapshots.load(self._node.blobs, self._workspace_id, manifest)

"""A session's memory stores, as the hands and the brain meet them."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog

from corral.domain.binds import Bind
from corral.domain.errors import Unavailable
from corral.domain.events import Event
from corral.domain.events.context import Appended
from corral.domain.events.session import Problem, RetryStatus, SessionError
from corral.domain.profile import Profile
from corral.domain.resources.session_resources import MemoryStoreResource
from corral.domain.scope import Scope
from corral.features.memory import hearing, news
from corral.features.memory.hearing import Hearing
from corral.features.memory.working_copy import Synced, WorkingCopy
from corral.hands import Hands
from corral.models.lru import Lru
from corral.operations import resources
from corral.ports import EVERY_STOP, Mounted, Offer, Verdict
from corral.store import Quick, Store, Tx, memories

_KEPT = 4096
_COST_OF_A_STORE = 32  # A working copy remembers its files' digests, so fewer of those are kept.
_RETRY_SECONDS = 1

_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _Attached:
    resource: MemoryStoreResource
    copy: WorkingCopy
    path: str
    """Where commands find it."""


_Round = list[tuple[_Attached, Synced]]


class MemoryMounts:
    """A `Mount`; a `Toolset` with no tools, which syncs before each request; and a `Gate`, which syncs before idle."""

    name = "memory"

    def __init__(self, store: Store, hands: Hands) -> None:
        self._store, self._hands = store, hands
        self._attached, self._hearings = Lru[list[_Attached]](_KEPT), Lru[Hearing](_KEPT)
        self._syncs: set[asyncio.Task[_Round]] = set()

    async def prepare(self, scope: Scope, folder: Path) -> Mounted:
        if not (attached := await self._stores(scope)):
            return Mounted()
        self._copies(scope).mkdir(exist_ok=True)
        await self._sync(scope, is_down=True)
        binds = []
        for each in attached:
            each.copy.tree.root.chmod(0o755)  # A sandbox may have locked itself out.
            binds.append(Bind(each.copy.tree.root, each.path, read_only=each.resource.access == "read_only"))
        return Mounted(binds if self._hands.isolated else ())

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        if not scope.agent.toolset or not (attached := await self._stores(scope)):
            return Offer()
        events: list[Event] = []
        try:
            heard = await self._hearing(scope)
            # A request is put off to log news, and then offered for again. A busy store must not put it off for ever.
            if not heard.just_told:
                events = await self._news(scope, heard, await self._sync(scope), with_changes=True)
            heard.just_told = bool(events)
        except (Unavailable, OSError) as error:  # The next step tries again, and the gate reports.
            _log.warning("memory not synced", session_id=scope.session_id, cause=str(error))
        return Offer(prompt=news.prompt({each.path: each.resource for each in attached}), events=events)

    def stops(self, scope: Scope) -> frozenset[str]:
        if self._attached.get(scope.session_id) == []:
            return frozenset()
        return EVERY_STOP if self._copies(scope).exists() else frozenset()

    async def check(self, scope: Scope, stop: str) -> Verdict:
        while True:
            try:
                return await self._verdict(scope)
            except Unavailable:  # Without the database, the thread could not go idle either.
                await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        await asyncio.gather(*self._syncs, return_exceptions=True)

    async def _verdict(self, scope: Scope) -> Verdict:
        """Others' changes wait for the next step. A file that needs attention is worth one more."""
        heard, synced = await self._hearing(scope), await self._sync(scope)
        events = await self._news(scope, heard, synced, with_changes=False)
        feedback = "See to the memory files named above before you finish." if events else None
        left = {f"In {each.path}:\n{news.about_files(now.troubles)}" for each, now in synced if now.troubles}
        events += map(_error, sorted(left - heard.complaints))
        heard.complaints = frozenset(left)
        return Verdict(feedback, events)

    async def _news(self, scope: Scope, heard: Hearing, synced: _Round, *, with_changes: bool) -> list[Event]:
        marks, paragraphs = dict(heard.marks), list[str]()
        for each, now in synced:
            store_id = each.resource.memory_store_id
            (told, noted), changed = heard.of(store_id), ""
            if with_changes and now.head > told:
                read = partial(news.changes, store_id=store_id, session_id=scope.session_id, after=told, until=now.head)
                told, changed = now.head, await self._store.read(scope.workspace_id, read)
            notes = {stamp: text for stamp, text in now.notes if stamp > noted}
            marks[store_id] = told, max(notes, default=noted)
            paragraphs += news.report(each.path, changed, list(notes.values()))
        heard.marks = marks
        if not paragraphs:
            return []
        return [Appended(kind="memory", text="\n".join(["<memory>", *paragraphs, "</memory>"])), heard.event()]

    async def _sync(self, scope: Scope, *, is_down: bool = False) -> _Round:
        """Empty while another thread's call is writing. That thread syncs when the call has ended."""
        attached = await self._stores(scope)

        def heads(tx: Tx) -> _Round:
            return [(each, Synced(memories.head(tx, each.resource.memory_store_id))) for each in attached]

        async def alone() -> _Round:
            async with self._hands.paused(scope.workspace_id, scope.session_id) as is_still:
                return [(each, await each.copy.sync()) for each in attached] if is_still or is_down else []

        if not self._copies(scope).exists():  # No sandbox has started yet.
            return await self._store.read(scope.workspace_id, heads)
        self._syncs.add(task := asyncio.create_task(alone()))
        task.add_done_callback(self._syncs.discard)
        return await asyncio.shield(task)

    async def _stores(self, scope: Scope) -> list[_Attached]:
        """They never change, so a session with none is asked about once."""
        if (attached := self._attached.get(scope.session_id)) is None:
            attached = []
            for each in await self._store.read(
                scope.workspace_id, Quick(partial(resources.of, session_id=scope.session_id))
            ):
                if isinstance(mounted := each.content, MemoryStoreResource):
                    folder = self._copies(scope) / Path(mounted.mount_path).name
                    copy = WorkingCopy(self._store, scope.workspace_id, each.id, mounted.memory_store_id, folder)
                    is_bound = self._hands.isolated or scope.environment.is_self_hosted
                    path = mounted.mount_path if is_bound else str(copy.tree.root)
                    attached.append(_Attached(mounted, copy, path))
            self._attached.put(scope.session_id, attached, 1 + _COST_OF_A_STORE * len(attached))
        return attached

    async def _hearing(self, scope: Scope) -> Hearing:
        known = self._hearings.get(key := (scope.session_id, scope.thread_id))
        if not known or known.epoch != scope.epoch:
            known = await self._store.read(scope.workspace_id, partial(hearing.recall, scope=scope, known=known))
            self._hearings.put(key, known)
        return known

    def _copies(self, scope: Scope) -> Path:
        return self._hands.folder(scope.workspace_id, scope.session_id).mount(self.name) / "stores"


def _error(message: str) -> SessionError:
    return SessionError(error=Problem(type="unknown_error", message=message, retry_status=RetryStatus(type="retrying")))

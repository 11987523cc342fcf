"""The folds of a thread's history, from memory, a snapshot or the log. All but the log can be thrown away."""

import asyncio
import hashlib
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from weakref import WeakValueDictionary

from pydantic import TypeAdapter

import corral
from corral.brain.state import State, fold
from corral.context import Transcript
from corral.domain.errors import Unavailable
from corral.domain.json import JsonObject
from corral.domain.scope import Scope
from corral.store import Quick, Store, Tx, log, sessions, snapshots, threads
from corral.store.lineage import stretches
from corral.store.log import Entry
from corral.store.threads import ThreadRow

KEPT_IN_MEMORY = 128
EVENTS_BETWEEN_SNAPSHOTS = 250
EVENTS_IN_A_READ = 5000


@dataclass(slots=True)
class Picture:
    state: State = field(default_factory=State)
    transcript: Transcript = field(default_factory=Transcript)
    last_seq: int = 0
    unsaved: int = 0
    """Events since the last snapshot."""

    def catch_up(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            event = entry.event()
            self.state, self.last_seq, self.unsaved = fold(self.state, event), entry.seq, self.unsaved + 1
            self.transcript.feed(event)

    def dump(self) -> str:
        """Only while no call is open: a call's event has a private part, which dumps leave out."""
        return _codec().dump_json((self.state, self.transcript)).decode()

    @classmethod
    def load(cls, seq: int, dump: str) -> "Picture":
        return cls(*_codec().validate_json(dump), last_seq=seq)


class Pictures:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._resting: OrderedDict[tuple[str, str], Picture] = OrderedDict()
        self._lent: dict[tuple[str, str], Picture] = {}
        self._following: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._followers: Counter[tuple[str, str]] = Counter()

    @asynccontextmanager
    async def lent(self, scope: Scope, thread: ThreadRow) -> AsyncIterator[Picture]:
        """A thread's picture, for its brain to advance. It is kept only if that brain ends well."""
        key = scope.session_id, thread.id
        known = self._resting.pop(key, None)
        picture = self._lent[key] = await self._fold(
            scope.workspace_id, scope.session_id, thread, thread.last_seq, known
        )
        try:
            yield picture
        finally:
            if self._lent.get(key) is picture:  # A later brain on this node may have taken the thread.
                del self._lent[key]
        self._rest(key, picture)

    @asynccontextmanager
    async def following(self, scope: Scope, thread: ThreadRow) -> AsyncIterator[None]:
        """Makes `current` work on a node that runs tools for a brain elsewhere. Several may follow at once."""
        key = scope.session_id, thread.id
        async with self._following.setdefault(key, asyncio.Lock()):
            known = self._lent.get(key) or self._resting.pop(key, None)
            if not known or known.last_seq < thread.last_seq:
                known = await self._fold(scope.workspace_id, scope.session_id, thread, thread.last_seq, known)
            self._lent[key] = known
            self._followers[key] += 1
        try:
            yield
        finally:
            self._followers[key] -= 1
            if not self._followers[key]:
                del self._followers[key]
                self._rest(key, self._lent.pop(key))

    def current(self, scope: Scope) -> Transcript:
        """For a tool to read while its brain runs it."""
        return self._lent[scope.session_id, scope.thread_id].transcript

    def memo(self, scope: Scope, lane: str) -> JsonObject:
        """What `Call.memo` would be for a call in this lane."""
        return self._lent[scope.session_id, scope.thread_id].state.memos.get(lane, {})

    def state(self, scope: Scope) -> State:
        return self._lent[scope.session_id, scope.thread_id].state

    async def at(
        self, workspace_id: str, session_id: str, seq: int | None = None, thread_id: str | None = None
    ) -> Picture:
        """A thread, by default the primary, as it was just after this event or as it is now."""

        def row(tx: Tx) -> ThreadRow:
            return threads.get(tx, session_id, thread_id or sessions.get(tx, session_id).primary_thread_id)

        thread = await self._store.read(workspace_id, row)
        return await self._fold(workspace_id, session_id, thread, thread.last_seq if seq is None else seq, None)

    async def save_if_due(self, scope: Scope, picture: Picture) -> None:
        if picture.unsaved >= EVENTS_BETWEEN_SNAPSHOTS and not picture.state.calls:
            seq, dump, picture.unsaved = picture.last_seq, picture.dump(), 0
            with suppress(Unavailable):
                await self._store.write(
                    scope.workspace_id,
                    Quick(lambda tx: snapshots.put(tx, scope.session_id, scope.thread_id, _format(), seq, dump)),
                )

    def _rest(self, key: tuple[str, str], picture: Picture) -> None:
        self._resting[key] = picture
        if len(self._resting) > KEPT_IN_MEMORY:
            self._resting.popitem(last=False)

    async def _fold(
        self, workspace_id: str, session_id: str, thread: ThreadRow, upto: int, known: Picture | None
    ) -> Picture:
        read, in_effect = partial(self._store.read, workspace_id), stretches(thread.rewinds, upto)

        def on_the_way(seq: int) -> bool:
            return any(seq in stretch for stretch in in_effect)

        picture = known if known and on_the_way(known.last_seq) else Picture()
        if upto - picture.last_seq >= EVENTS_BETWEEN_SNAPSHOTS:
            saved = await read(lambda tx: snapshots.get(tx, session_id, thread.id, _format()))
            if saved and saved[0] > picture.last_seq and on_the_way(saved[0]):
                with suppress(ValueError):
                    picture = await asyncio.to_thread(Picture.load, *saved)
        for stretch in in_effect:
            for start in range(max(stretch.start, picture.last_seq + 1), stretch.stop, EVENTS_IN_A_READ):
                seqs = range(start, min(start + EVENTS_IN_A_READ, stretch.stop))
                entries = await read(partial(log.history, session_id=session_id, thread_id=thread.id, seqs=seqs))
                if len(entries) < EVENTS_BETWEEN_SNAPSHOTS // 5:  # In one go, so that no follower sees half of them.
                    picture.catch_up(entries)
                else:
                    await asyncio.to_thread(picture.catch_up, entries)
        return picture


@cache
def _codec() -> TypeAdapter[tuple[State, Transcript]]:
    return TypeAdapter(tuple[State, Transcript])


@cache
def _format() -> str:
    """Changes with the code that folds, so that no snapshot outlives the rules that made it."""
    root = Path(corral.__file__).parent
    sources = sorted([root / "brain" / "state.py", *root.glob("context/*.py"), *root.glob("domain/**/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]

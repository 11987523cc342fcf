"""What a dream changed. Only versions are noted, and no text, so a redaction reaches the diff too."""

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from typing import ClassVar

from sqlalchemy import select

from corral.context.units import text_of
from corral.domain import clock, diffs
from corral.domain.errors import Conflict, Invalid, NotFound
from corral.domain.events import Event
from corral.domain.merging import merge
from corral.domain.resources.common import Record
from corral.domain.resources.memories import Actor, Memory, sha256
from corral.features.dreams.models import Applied, Change, Citation, Diff, StoredDream
from corral.operations import memories
from corral.search.contents import contents
from corral.store import Store, Tx, log, records, sessions, tables
from corral.store.tx import owned

EVENT_ID = re.compile(r"\bsevt_\w+")
MOST_CITATIONS = 500

_QUOTE = 200


class Touch(Record):
    """A memory that a dream wrote: its version before the first write, and after the last."""

    kind: ClassVar[str] = "dream_touch"

    dream_id: str
    before: str | None
    after: str | None

    @property
    def parent_id(self) -> str:
        return self.dream_id


@dataclass(frozen=True, slots=True)
class Sides:
    path: str
    before: str | None
    after: str | None
    redacted: bool


def note(tx: Tx, dream: StoredDream, path: str, old: Memory | None, new: Memory | None) -> None:
    key, now = f"{dream.id}@{sha256(path)[:32]}", clock.utcnow()
    before, after = (memory.memory_version_id if memory else None for memory in (old, new))
    with suppress(NotFound):
        before = records.get(tx, Touch, key).before
    records.put(tx, Touch(id=key, dream_id=dream.id, before=before, after=after, created_at=now, updated_at=now))


def sides(tx: Tx, dream: StoredDream) -> list[Sides]:
    found = []
    for touch in records.under(tx, Touch, [dream.id]):
        store_id = dream.outputs[0].memory_store_id
        try:
            old, new = (memories.get_version(tx, store_id, id) if id else None for id in (touch.before, touch.after))
        except NotFound as error:
            raise NotFound(f"The changes of {dream.id} are no longer kept. {error.message}") from None
        versions = [version for version in (old, new) if version]
        before, after = ((version.content or "") if version else None for version in (old, new))
        if (redacted := any(version.redacted_at for version in versions)) or before != after:
            found.append(Sides(next((each.path for each in versions if each.path), ""), before, after, redacted))
    return sorted(found, key=lambda each: each.path)


def cited(tx: Tx, dream: StoredDream, event_ids: Iterable[str]) -> Iterator[tuple[str, Event]]:
    """Those of these events that one of the dream's sessions has, each with that session."""
    row, wanted = tables.events.c, list(event_ids)[:MOST_CITATIONS]
    query = select(row.id, row.session_id).where(
        owned(tables.events), row.session_id.in_(dream.session_ids), row.id.in_(wanted)
    )
    homes = {each.id: each.session_id for each in tx.run(query)} if wanted else {}
    for event_id in wanted:
        if event_id in homes and (entry := log.find(tx, homes[event_id], event_id)):
            yield homes[event_id], entry.event()


async def diff(store: Store, workspace_id: str, dream_id: str) -> Diff:
    def gather(tx: Tx) -> tuple[list[tuple[Sides, list[Citation]]], str | None]:
        dream = records.get(tx, StoredDream, dream_id)
        return [(each, _citations(tx, dream, each)) for each in sides(tx, dream)], _report(tx, dream)

    found, report = await store.read(workspace_id, gather)
    return Diff(data=await asyncio.to_thread(lambda: list(starmap(_change, found))), report=report)


def apply(tx: Tx, dream: StoredDream, actor: Actor) -> Applied:
    """Makes the same changes in the store that the dream read, all or none. Doing it again changes nothing."""
    if dream.in_place or dream.status != "completed":
        why = "wrote in place" if dream.in_place else f"is {dream.status}, and not completed"
        raise Invalid(f"{dream.id} {why}, so there is nothing to apply.")
    store_id, changed = memories.lock_unarchived(tx, dream.store_id).id, []
    pending = [] if dream.applied else sides(tx, dream)
    for each in sorted(pending, key=lambda each: each.after is not None):  # A file may give way to a folder.
        if each.redacted:
            raise Conflict("Nothing was applied: part of this dream's work has been redacted.")
        memory = memories.find(tx, store_id, each.path)
        now = memory.content if memory else None
        if (wanted := _rebased(each, now, dream.id)) != now:
            changed.append(each.path)
            if wanted is not None:
                memories.write(tx, store_id, each.path, wanted, actor)
            elif memory:
                memories.delete(tx, store_id, memory.id, actor)
    records.put(tx, dream.model_copy(update={"applied": True}))
    return Applied(memory_store_id=store_id, paths=sorted(changed))


def _rebased(change: Sides, now: str | None, dream_id: str) -> str | None:
    """Sessions go on writing while a dream waits to be read, so its changes are merged as a session's would be."""
    if now in (change.before, change.after):
        return change.after
    if now is not None and change.after is not None:
        merged = merge(change.before or "", now, change.after, dream_id)
        if not merged.conflicts:
            return merged.text
    raise Conflict(f"Nothing was applied: someone else has changed {change.path} where the dream did.")


def _change(each: Sides, citations: list[Citation]) -> Change:
    return Change(
        path=each.path,
        change="added" if each.before is None else "removed" if each.after is None else "modified",
        patch=None if each.redacted else diffs.unified(each.path.lstrip("/"), each.before, each.after),
        citations=citations,
    )


def _citations(tx: Tx, dream: StoredDream, each: Sides) -> list[Citation]:
    old_lines = set(diffs.lines(each.before or ""))
    written = "".join(line for line in diffs.lines(each.after or "") if line not in old_lines)
    return [
        Citation(event_id=event.id, session_id=session_id, text=" ".join(text_of(contents(event)).split())[:_QUOTE])
        for session_id, event in cited(tx, dream, dict.fromkeys(EVENT_ID.findall(written)))
    ]


def _report(tx: Tx, dream: StoredDream) -> str | None:
    if dream.status != "completed" or not dream.session_id:
        return None
    with suppress(NotFound):
        everything = range(sessions.get(tx, dream.session_id).last_seq + 1)
        if entry := log.nearest(tx, dream.session_id, everything, ("agent.message",), last=True):
            return text_of(contents(entry.event()))
    return None

"""How the dreamer reads and rewrites its store. A write commits with its result, so a crash never repeats one."""

from functools import partial
from typing import Annotated

from pydantic import Field

from corral.domain import json
from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.errors import Invalid
from corral.domain.resources.memories import Memory, SessionActor, sha256
from corral.domain.wire import Wire
from corral.features.dreams import changes
from corral.features.dreams.changes import EVENT_ID, MOST_CITATIONS
from corral.features.dreams.models import StoredDream
from corral.features.dreams.tool import Occasion, Position, StoreTool, excerpt, listing
from corral.operations import memories
from corral.ports import Outcome
from corral.store import Tx, records
from corral.store import memories as rows

# The lane's memo has, by path, the digest of each memory as the model last saw it, or None once it is gone.
_READS = Conduct(recovery=Recovery.REPEATABLE, lane="dream")
_WRITES = Conduct(recovery=Recovery.TRANSACTIONAL, lane="dream", writes=True)


class FromPath(Wire):
    # Not a number, since the model adds and deletes memories between two pages.
    after: Annotated[str, Field(description="To go on, as the last result says.")] = ""


class ListMemories(StoreTool[FromPath]):
    """List the memories in the store."""

    name, shape, conduct = "list_memories", FromPath, _READS

    def work(self, tx: Tx, now: Occasion, given: FromPath) -> Outcome:
        sizes = {each.path: each.content_size_bytes for each in rows.listed(tx, _store(now.dream))}
        items = ((path, f"{path} ({sizes[path]:,} bytes)") for path in sorted(sizes) if path > given.after)
        return Outcome.text(listing(items, now.room, lambda last: f"list_memories {json.text({'after': last})}"))


class Place(Wire):
    path: Annotated[str, Field(description="Such as /lessons.md.")]


class Passage(Place):
    offset: Position = 0


class ReadMemory(StoreTool[Passage]):
    """Read a memory."""

    name, shape, conduct = "read_memory", Passage, _READS

    def work(self, tx: Tx, now: Occasion, given: Passage) -> Outcome:
        memory = _existing(tx, now.dream, given.path)
        text = excerpt(memory.content or "", given.offset, now.room)
        return Outcome([TextBlock(text=text)], memo={} if given.offset else {memory.path: memory.content_sha256})


class Content(Place):
    content: str


class WriteMemory(StoreTool[Content]):
    """Create a memory, or replace all of its text."""

    name, shape, conduct = "write_memory", Content, _WRITES

    def work(self, tx: Tx, now: Occasion, given: Content) -> Outcome:
        old = memories.find(tx, _store(now.dream), given.path)
        if not old and now.memo.get(given.path):
            said = (
                f"Not saved: someone else has deleted {given.path} since you saw it. If it is needed, write it again."
            )
            return Outcome([TextBlock(text=said)], is_error=True, memo={given.path: None})
        _require_seen(now, old)
        return _saving(tx, now, given.path, old, given.content)


class Replacement(Place):
    old_string: Annotated[str, Field(min_length=1)]
    new_string: str


class EditMemory(StoreTool[Replacement]):
    """Replace text that occurs exactly once in a memory."""

    name, shape, conduct = "edit_memory", Replacement, _WRITES

    def work(self, tx: Tx, now: Occasion, given: Replacement) -> Outcome:
        old = _existing(tx, now.dream, given.path)
        text, wanted, new = old.content or "", given.old_string, given.new_string
        if wanted not in text and "\r\n" in text:
            wanted, new = wanted.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if (count := text.count(wanted)) != 1:
            raise Invalid(f"Not changed: old_string occurs {count} times in {old.path}, and has to occur once.")
        return _saving(tx, now, old.path, old, text.replace(wanted, new))


class DeleteMemory(StoreTool[Place]):
    """Delete a memory, once what it has of worth is in another."""

    name, shape, conduct = "delete_memory", Place, _WRITES

    def work(self, tx: Tx, now: Occasion, given: Place) -> Outcome:
        old = _existing(tx, now.dream, given.path)
        _require_seen(now, old)
        effect = partial(_save, dream_id=now.dream.id, path=old.path, old=old, content=None)
        return Outcome([TextBlock(text="Deleted.")], memo={old.path: None}, effect=effect)


def _store(dream: StoredDream) -> str:
    return dream.outputs[0].memory_store_id


def _existing(tx: Tx, dream: StoredDream, path: str) -> Memory:
    if memory := memories.find(tx, _store(dream), path):
        return memory
    raise Invalid(f"There is no memory {path}. list_memories has the paths.")


def _is_seen(now: Occasion, memory: Memory | None) -> bool:
    """False if someone else has written it since the model read it or, failing that, since the dream was made."""
    if memory and memory.path in now.memo:
        return bool(now.memo[memory.path] == memory.content_sha256)
    return not (memory and now.dream.in_place and memory.updated_at > now.dream.created_at)


def _require_seen(now: Occasion, memory: Memory | None) -> None:
    if memory and not _is_seen(now, memory):
        raise Invalid(
            f"Not changed: someone else has written {memory.path} meanwhile. Read it again, and keep their part."
        )


def _saving(tx: Tx, now: Occasion, path: str, old: Memory | None, content: str) -> Outcome:
    citations = set(EVENT_ID.findall(content))
    _require_real(tx, now.dream, citations - set(EVENT_ID.findall((old and old.content) or "")))
    advice = "" if citations else " It cites no event: where an entry comes from a session, end it with [sevt_...]."
    effect = partial(_save, dream_id=now.dream.id, path=path, old=old, content=content)
    memo = {path: sha256(content)} if _is_seen(now, old) else {}
    return Outcome([TextBlock(text=f"Saved.{advice}")], memo=memo, effect=effect)


def _require_real(tx: Tx, dream: StoredDream, event_ids: set[str]) -> None:
    """A citation may also move from one memory to another, as those of earlier dreams do."""
    unknown = event_ids - {event.id for _, event in changes.cited(tx, dream, event_ids)}
    if unknown:
        texts = [*memories.contents(tx, _store(dream)).values(), *(each.before for each in changes.sides(tx, dream))]
        unknown -= {found for text in texts for found in EVENT_ID.findall(text or "")}
    if unknown and len(event_ids) > MOST_CITATIONS:
        raise Invalid(f"Not saved: one write may add at most {MOST_CITATIONS} citations. Add them in parts.")
    if unknown:
        raise Invalid(f"Not saved: none of the sessions has the event {min(unknown)[:80]}. Copy whole ids from them.")


def _save(tx: Tx, dream_id: str, path: str, old: Memory | None, content: str | None) -> None:
    dream = records.share(tx, StoredDream, dream_id)
    if dream.status != "running":
        raise Invalid(f"Not changed: the dream is {dream.status}.")
    store_id, actor = memories.lock_unarchived(tx, _store(dream)).id, SessionActor(session_id=dream.session_id or "")
    if memories.find(tx, store_id, path) != old:
        raise Invalid(f"Not changed: someone else has just written {path}. Read it again, and keep their part.")
    if content is not None:
        changes.note(tx, dream, path, old, memories.write(tx, store_id, path, content, actor))
    elif old:
        memories.delete(tx, store_id, old.id, actor)
        changes.note(tx, dream, path, old, None)

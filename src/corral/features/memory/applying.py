"""Applies a batch of a session's edits to a store, once however often it is sent."""

from collections.abc import Mapping
from dataclasses import dataclass

from corral.domain.errors import CorralError, Invalid
from corral.domain.merging import merge
from corral.domain.resources.memories import MemoryUpdate, SessionActor
from corral.domain.resources.session_resources import MemoryReceipt, MemoryStoreResource, SessionResource
from corral.operations import memories
from corral.store import Tx, records


@dataclass(frozen=True, slots=True)
class Edit:
    """None stands for no file."""

    base: str | None
    text: str | None


def apply(tx: Tx, resource_id: str, batch_id: str, edits: Mapping[str, Edit]) -> MemoryReceipt:
    resource = records.lock(tx, SessionResource, resource_id)
    if resource.receipt and resource.receipt.batch_id == batch_id:
        return resource.receipt
    mounted = resource.content
    assert isinstance(mounted, MemoryStoreResource)
    store_id, actor = mounted.memory_store_id, SessionActor(session_id=resource.session_id)
    moves = _moves(edits)
    refusals, conflicts = {}, {}
    # A deletion may make room for a new file, and the source of a move has to be there until it is moved.
    for path in sorted(edits, key=lambda path: (path not in moves, edits[path].text is not None)):
        try:
            if mounted.access == "read_only":
                raise Invalid("The store is read-only for this session.")
            memories.lock_unarchived(tx, store_id)
            if path in moves and _move(tx, store_id, moves[path], path, actor):
                continue
            if conflict := _apply(tx, store_id, path, edits[path], actor):
                conflicts[path] = conflict
        except CorralError as error:
            refusals[path] = error.message
    receipt = MemoryReceipt(batch_id=batch_id, refusals=refusals, conflicts=conflicts)
    records.put(tx, resource.model_copy(update={"receipt": receipt}))
    return receipt


def _moves(edits: Mapping[str, Edit]) -> dict[str, str]:
    """Where each new file came from, if one with the very same text is gone."""
    gone = {edit.base: path for path, edit in edits.items() if edit.base and edit.text is None}
    new = {path: edit.text for path, edit in edits.items() if edit.base is None and edit.text}
    return {path: gone.pop(text) for path, text in new.items() if text in gone}


def _move(tx: Tx, store_id: str, source: str, path: str, actor: SessionActor) -> bool:
    """The memory keeps its id, its history, and what others have written to it meanwhile."""
    if not (memory := memories.find(tx, store_id, source)) or memories.find(tx, store_id, path):
        return False
    memories.update(tx, store_id, memory.id, MemoryUpdate(path=path), actor)
    return True


def _apply(tx: Tx, store_id: str, path: str, edit: Edit, actor: SessionActor) -> str | None:
    """Returns the conflict, if there is one, in words for the model."""
    current = memories.find(tx, store_id, path)
    if edit.text is None:
        if current and current.content != edit.base:
            return "Someone changed it while you deleted it, so it is kept."
        if current:
            memories.delete(tx, store_id, current.id, actor)
        return None
    if not current:
        memories.write(tx, store_id, path, edit.text, actor)
        return None if edit.base is None else "Someone deleted or moved it while you changed it, so yours is kept."
    merged = merge(edit.base or "", current.content or "", edit.text, actor.session_id)
    try:
        memories.write(tx, store_id, path, merged.text, actor)
    except Invalid as error:
        raise Invalid(f"Together with what others have added, it is too large ({error.message}).") from None
    if merged.conflicts:
        return "Someone changed the same lines. Both versions are kept, between <<<<<<< and >>>>>>>. Settle them."
    return None

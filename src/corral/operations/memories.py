"""Reading and changing memory stores. Each change locks its store, and checks everything before it writes."""

from corral.domain import clock
from corral.domain.errors import Invalid, NotFound
from corral.domain.ids import new_id
from corral.domain.resources.common import patched
from corral.domain.resources.memories import (
    Actor,
    Memory,
    MemoryDeleted,
    MemoryStore,
    MemoryStoreCreate,
    MemoryStoreDeleted,
    MemoryStoreUpdate,
    MemoryUpdate,
    MemoryVersion,
    PathTaken,
    PreconditionFailed,
    check_path,
    check_room,
    check_size,
)
from corral.store import Tx, memories, records


def create_store(tx: Tx, params: MemoryStoreCreate) -> MemoryStore:
    now = clock.utcnow()
    return records.put(tx, MemoryStore(id=new_id("memstore"), created_at=now, updated_at=now, **dict(params)))


def update_store(tx: Tx, store_id: str, params: MemoryStoreUpdate) -> MemoryStore:
    old = lock_unarchived(tx, store_id)
    changes = {"name": params.name or old.name, "metadata": patched(old.metadata, params.metadata)}
    if "description" in params.model_fields_set:
        changes["description"] = params.description or ""
    if (new := old.model_copy(update=changes)) == old:
        return old
    return records.put(tx, new.model_copy(update={"updated_at": clock.utcnow()}))


def archive_store(tx: Tx, store_id: str) -> MemoryStore:
    return records.archive(tx, MemoryStore, store_id)


def delete_store(tx: Tx, store_id: str) -> MemoryStoreDeleted:
    records.remove(tx, records.lock(tx, MemoryStore, store_id))
    memories.erase(tx, store_id)
    return MemoryStoreDeleted(id=store_id)


def clone_store(tx: Tx, store_id: str, params: MemoryStoreCreate, actor: Actor | None) -> MemoryStore:
    """A new store with the same memories, and none of their history."""
    records.share(tx, MemoryStore, store_id)
    clone = create_store(tx, params)
    for path, content in contents(tx, store_id).items():
        memories.put(tx, clone.id, None, path, content, actor)
    return clone


def lock_unarchived(tx: Tx, store_id: str) -> MemoryStore:
    return records.lock(tx, MemoryStore, store_id).require_unarchived("nothing can be written to it")


def contents(tx: Tx, store_id: str) -> dict[str, str]:
    """The text of each memory, in order of path."""
    return {memory.path: memory.content or "" for memory in memories.listed(tx, store_id, content=True)}


def find(tx: Tx, store_id: str, path: str) -> Memory | None:
    check_path(path)
    return next(iter(memories.listed(tx, store_id, content=True, paths=[path])), None)


def get(tx: Tx, store_id: str, memory_id: str) -> Memory:
    if memory := memories.by_id(tx, store_id, memory_id):
        return memory
    raise NotFound(f"{records.get(tx, MemoryStore, store_id).id} has no memory {memory_id[:100]!r}.")


def create(tx: Tx, store_id: str, path: str, content: str, actor: Actor | None) -> Memory:
    lock_unarchived(tx, store_id)
    return _put(tx, store_id, None, path, content, actor)


def write(tx: Tx, store_id: str, path: str, content: str, actor: Actor | None) -> Memory:
    """Creates the memory at this path, or replaces its text."""
    lock_unarchived(tx, store_id)
    return _put(tx, store_id, find(tx, store_id, path), path, content, actor)


def update(tx: Tx, store_id: str, memory_id: str, params: MemoryUpdate, actor: Actor | None) -> Memory:
    lock_unarchived(tx, store_id)
    old = _expected(get(tx, store_id, memory_id), params.precondition.content_sha256 if params.precondition else None)
    path = old.path if params.path is None else params.path
    return _put(tx, store_id, old, path, (old.content or "") if params.content is None else params.content, actor)


def delete(tx: Tx, store_id: str, memory_id: str, actor: Actor | None, sha256: str | None = None) -> MemoryDeleted:
    records.lock(tx, MemoryStore, store_id)
    memories.remove(tx, _expected(get(tx, store_id, memory_id), sha256), actor)
    return MemoryDeleted(id=memory_id)


def get_version(tx: Tx, store_id: str, version_id: str) -> MemoryVersion:
    if version := memories.version(tx, store_id, version_id):
        return version
    raise NotFound(f"{records.get(tx, MemoryStore, store_id).id} has no memory version {version_id[:100]!r}.")


def redact(tx: Tx, store_id: str, version_id: str, actor: Actor) -> MemoryVersion:
    records.lock(tx, MemoryStore, store_id)
    version = get_version(tx, store_id, version_id)
    if (memory := memories.by_id(tx, store_id, version.memory_id)) and memory.memory_version_id == version_id:
        raise Invalid(f"{version_id} is the current version of {memory.id}. Change or delete that memory first.")
    if not version.redacted_at:
        memories.redact(tx, store_id, version_id, actor)
    return get_version(tx, store_id, version_id)


def _expected(memory: Memory, sha256: str | None) -> Memory:
    if sha256 not in (None, memory.content_sha256):
        raise PreconditionFailed(f"{memory.path} has changed: its content_sha256 is now {memory.content_sha256}.")
    return memory


def _put(tx: Tx, store_id: str, old: Memory | None, path: str, content: str, actor: Actor | None) -> Memory:
    if old and (old.path, old.content) == (path, content):
        return old
    check_path(path)
    check_size(len(content.encode()))
    if not old or old.path != path:
        for other in memories.in_the_way(tx, store_id, path):
            if not old or other.id != old.id:
                raise PathTaken(path, other)
    if not old:
        check_room(memories.count(tx, store_id))
    return memories.put(tx, store_id, old, path, content, actor)

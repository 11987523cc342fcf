"""The rows of memories and of their versions. A memory points to its current version, which holds the text.

Whoever writes holds the store's lock. So within a store, versions commit in the order of their stamps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, delete, func, null, or_, select, update

from corral.domain import clock
from corral.domain.ids import new_id
from corral.domain.resources.memories import Actor, ApiActor, Memory, MemoryVersion, Operation, SessionActor, sha256
from corral.store.paging import Listing, Slice, by_age
from corral.store.tables import memories
from corral.store.tables import memory_versions as versions
from corral.store.tx import Tx, owned

_IN_STORE, _OF_STORE = owned(memories, "store_id"), owned(versions, "store_id")
_HEAD = select(func.max(versions.c.created_at)).where(_OF_STORE)


@dataclass(frozen=True, slots=True)
class VersionFilter:
    memory_id: str | None = None
    operation: Operation | None = None
    actors: Sequence[Actor] = ()
    """A version has to match each."""


def listed(tx: Tx, store_id: str, *, content: bool = False, paths: Sequence[str] | None = None) -> list[Memory]:
    """In order of path, which is sorted here because the databases' collations differ."""
    conditions = [] if paths is None else [memories.c.path.in_(paths)]
    return sorted(_find(tx, store_id, content, *conditions), key=lambda memory: memory.path)


def by_id(tx: Tx, store_id: str, memory_id: str) -> Memory | None:
    return next(iter(_find(tx, store_id, True, memories.c.id == memory_id)), None)


def in_the_way(tx: Tx, store_id: str, path: str) -> list[Memory]:
    """Those at this path, above it or below it."""
    above = [path[:end] for end, character in enumerate(f"{path}/") if end and character == "/"]
    below = func.substr(memories.c.path, 1, len(path) + 1) == f"{path}/"  # LIKE ignores case on SQLite.
    return _find(tx, store_id, False, or_(memories.c.path.in_(above), below))


def count(tx: Tx, store_id: str) -> int:
    return int(tx.run(select(func.count()).where(_IN_STORE), the_store_id=store_id).scalar_one())


def head(tx: Tx, store_id: str) -> int:
    """The stamp of the store's latest change."""
    return tx.run(_HEAD, the_store_id=store_id).scalar() or 0


def put(tx: Tx, store_id: str, old: Memory | None, path: str, content: str, actor: Actor | None) -> Memory:
    memory_id = old.id if old else new_id("mem")
    version_id, at = _add_version(tx, store_id, memory_id, "modified" if old else "created", path, content, actor)
    born = clock.to_micros(old.created_at) if old else at
    tx.upsert(memories, store_id=store_id, id=memory_id, path=path, version_id=version_id, created_at=born)
    return _find(tx, store_id, True, memories.c.id == memory_id)[0]


def remove(tx: Tx, memory: Memory, actor: Actor | None) -> None:
    _add_version(tx, memory.memory_store_id, memory.id, "deleted", memory.path, None, actor)
    tx.run(delete(memories).where(_IN_STORE, memories.c.id == memory.id), the_store_id=memory.memory_store_id)


def erase(tx: Tx, store_id: str) -> None:
    for table in (memories, versions):
        tx.run(delete(table).where(owned(table, "store_id")), the_store_id=store_id)


def version(tx: Tx, store_id: str, version_id: str) -> MemoryVersion | None:
    row = tx.run(select(versions).where(_OF_STORE, versions.c.id == version_id), the_store_id=store_id).first()
    return _version(row) if row else None


def version_page(tx: Tx, store_id: str, listing: Listing, only: VersionFilter) -> Slice[MemoryVersion]:
    conditions = [versions.c.store_id == store_id, *(versions.c.created_by == _key(each) for each in only.actors)]
    if only.memory_id is not None:
        conditions.append(versions.c.memory_id == only.memory_id)
    if only.operation is not None:
        conditions.append(versions.c.operation == only.operation)
    return by_age(tx, versions, listing, *conditions).map(_version)


def by_others(tx: Tx, store_id: str, actor: Actor, after: int, until: int, most: int) -> list[MemoryVersion]:
    """The latest versions between two stamps that this actor did not write, oldest first."""
    others = versions.c.created_by.is_distinct_from(_key(actor))
    query = select(versions).where(_OF_STORE, versions.c.created_at > after, versions.c.created_at <= until, others)
    rows = tx.run(query.order_by(versions.c.created_at.desc()).limit(most), the_store_id=store_id)
    return [_version(row) for row in rows][::-1]


def paths_written(tx: Tx, store_id: str, actor: Actor, since: int) -> list[str]:
    query = select(versions.c.path).where(_OF_STORE, versions.c.created_at >= since, versions.c.path.is_not(None))
    query = query.where(versions.c.created_by == _key(actor)).distinct()
    return sorted(tx.run(query, the_store_id=store_id).scalars())


def redact(tx: Tx, store_id: str, version_id: str, actor: Actor) -> None:
    erased = dict.fromkeys(("path", "content", "sha256", "size"))
    statement = update(versions).where(_OF_STORE, versions.c.id == version_id)
    tx.run(statement.values(**erased, redacted_at=clock.now(), redacted_by=_key(actor)), the_store_id=store_id)


def prune(tx: Tx, replaced_before: int, *, dry_run: bool) -> list[int]:
    """Removes the versions that were replaced or deleted before a time, and returns their sizes.

    Each memory's last version stays, even if it is a deletion, so a store's head never goes back.
    """
    later = versions.alias("later")
    same_memory = (later.c[name] == versions.c[name] for name in ("workspace_id", "store_id", "memory_id"))
    in_time = later.c.created_at > versions.c.created_at, later.c.created_at < replaced_before
    old = owned(versions), select(later.c.id).where(*same_memory, *in_time).exists()
    sizes = [size or 0 for size in tx.run(select(versions.c.size).where(*old)).scalars()]
    if sizes and not dry_run:
        tx.run(delete(versions).where(*old))
    return sizes


def _add_version(
    tx: Tx, store_id: str, memory_id: str, operation: Operation, path: str, content: str | None, actor: Actor | None
) -> tuple[str, int]:
    version_id, at = new_id("memver"), max(clock.now(), head(tx, store_id) + 1)
    row: dict[str, Any] = {"store_id": store_id, "id": version_id, "memory_id": memory_id, "operation": operation}
    row |= {"path": path, "created_at": at, "created_by": actor and _key(actor)}
    if content is not None:  # As bytes, since PostgreSQL's text cannot hold NUL.
        row |= {"content": (data := content.encode()), "size": len(data), "sha256": sha256(content)}
    tx.insert(versions, [row])
    return version_id, at


@cache
def _current(content: bool) -> Select[Any]:
    text = versions.c.content if content else null().label("content")
    columns = text, versions.c.sha256, versions.c.size, versions.c.created_at.label("updated_at")
    return select(memories, *columns).where(_IN_STORE, _OF_STORE, versions.c.id == memories.c.version_id)


def _find(tx: Tx, store_id: str, content: bool, *conditions: ColumnElement[bool]) -> list[Memory]:
    return [
        Memory(
            id=row.id,
            memory_store_id=store_id,
            memory_version_id=row.version_id,
            path=row.path,
            content=_text(row.content),
            content_sha256=row.sha256,
            content_size_bytes=row.size,
            created_at=clock.to_datetime(row.created_at),
            updated_at=clock.to_datetime(row.updated_at),
        )
        for row in tx.run(_current(content).where(*conditions), the_store_id=store_id)
    ]


def _version(row: Row[Any]) -> MemoryVersion:
    return MemoryVersion(
        id=row.id,
        memory_id=row.memory_id,
        memory_store_id=row.store_id,
        operation=row.operation,
        path=row.path,
        content=_text(row.content),
        content_sha256=row.sha256,
        content_size_bytes=row.size,
        created_at=clock.to_datetime(row.created_at),
        created_by=_actor(row.created_by),
        redacted_at=row.redacted_at and clock.to_datetime(row.redacted_at),
        redacted_by=_actor(row.redacted_by),
    )


def _text(content: bytes | None) -> str | None:
    return None if content is None else content.decode()


def _key(actor: Actor) -> str:
    return f"session:{actor.session_id}" if isinstance(actor, SessionActor) else f"key:{actor.api_key_id}"


def _actor(key: str | None) -> Actor | None:
    if key is None:
        return None
    kind, _, name = key.partition(":")
    return SessionActor(session_id=name) if kind == "session" else ApiActor(api_key_id=name)

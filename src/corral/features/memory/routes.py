import base64
from dataclasses import replace
from typing import Annotated, Literal, TypeVar

from fastapi import Query, Response
from pydantic import Field, StringConstraints

from corral.api.caller import Caller, Who
from corral.api.confinement import Confined
from corral.api.queries import CommonQuery, NamedQuery, PageQuery, PeriodQuery, page_of
from corral.api.routing import router
from corral.domain.errors import Invalid
from corral.domain.resources.common import Page
from corral.domain.resources.memories import (
    Actor,
    ApiActor,
    Memory,
    MemoryCreate,
    MemoryDeleted,
    MemoryPrefix,
    MemoryStore,
    MemoryStoreCreate,
    MemoryStoreDeleted,
    MemoryStoreUpdate,
    MemoryUpdate,
    MemoryVersion,
    Operation,
    SessionActor,
    Sha256,
)
from corral.operations import memories
from corral.store import Tx, records
from corral.store import memories as rows

routes = router("/v1/memory_stores", "Memory stores")

_MOST_WITH_CONTENT = 20

View = Literal["basic", "full"]
_Text = TypeVar("_Text", Memory, MemoryVersion)


class ViewQuery(CommonQuery):
    view: View | None = Field(None, description="`full` includes `content`. It is the default only on retrieval.")


class DeleteQuery(CommonQuery):
    expected_content_sha256: Sha256 | None = None


class ViewedPageQuery(PageQuery):
    view: View = "basic"

    @property
    def size(self) -> int:
        return min(self.limit, _MOST_WITH_CONTENT) if self.view == "full" else self.limit


class MemoriesQuery(ViewedPageQuery):
    path_prefix: Annotated[str, StringConstraints(max_length=1024)] = "/"
    depth: Annotated[int, Field(ge=0, le=1)] = 0


class VersionsQuery(ViewedPageQuery, PeriodQuery):
    memory_id: str | None = None
    operation: Operation | None = None
    session_id: str | None = None
    api_key_id: str | None = None
    service_account_id: str | None = None


Viewed = Annotated[ViewQuery, Query()]


@routes.post("", response_model=MemoryStore)
async def create_memory_store(who: Who, params: MemoryStoreCreate) -> Response:
    return await who.commit(lambda tx: memories.create_store(tx, params))


@routes.get("", response_model=Page[MemoryStore])
async def list_memory_stores(who: Who, query: Annotated[NamedQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(records.page(tx, MemoryStore, query.listing(), name=query.name)))


@routes.get("/{store_id}", response_model=MemoryStore)
async def get_memory_store(who: Who, store_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, MemoryStore, store_id))


@routes.post("/{store_id}", response_model=MemoryStore)
async def update_memory_store(who: Who, store_id: str, params: MemoryStoreUpdate) -> Response:
    return await who.commit(lambda tx: memories.update_store(tx, store_id, params))


@routes.post("/{store_id}/archive", response_model=MemoryStore)
async def archive_memory_store(who: Who, store_id: str) -> Response:
    return await who.commit(lambda tx: memories.archive_store(tx, store_id))


@routes.delete("/{store_id}", response_model=MemoryStoreDeleted)
async def delete_memory_store(who: Who, store_id: str) -> Response:
    return await who.commit(lambda tx: memories.delete_store(tx, store_id))


@routes.post("/{store_id}/memories", response_model=Memory)
async def create_memory(who: Who, store_id: str, params: MemoryCreate, query: Viewed) -> Response:
    path, content = params.path, params.content
    return await who.commit(lambda tx: _viewed(memories.create(tx, store_id, path, content, _actor(who)), query.view))


@routes.get("/{store_id}/memories", response_model=Page[Memory | MemoryPrefix])
async def list_memories(who: Who, store_id: str, query: Annotated[MemoriesQuery, Query()]) -> Response:
    if not (query.path_prefix.startswith("/") and query.path_prefix.endswith("/")):
        raise Invalid("path_prefix: must start and end with /")
    after = _path_in(query.page) if query.page else ""

    def page(tx: Tx) -> Page[Memory | MemoryPrefix]:
        found = _under(rows.listed(tx, records.get(tx, MemoryStore, store_id).id), query.path_prefix, query.depth)
        paths = [path for path in sorted(found) if path > after]
        shown, more = paths[: query.size], len(paths) > query.size
        if query.view == "full":
            found |= {memory.path: memory for memory in rows.listed(tx, store_id, content=True, paths=shown)}
        return Page(data=[found[path] for path in shown], next_page=_cursor(shown[-1]) if more else None)

    return await who.show(page)


@routes.get("/{store_id}/memories/{memory_id}", response_model=Memory)
async def get_memory(who: Who, store_id: str, memory_id: str, query: Viewed) -> Response:
    return await who.show(lambda tx: _viewed(memories.get(tx, store_id, memory_id), query.view or "full"))


@routes.post("/{store_id}/memories/{memory_id}", response_model=Memory)
async def update_memory(who: Who, store_id: str, memory_id: str, params: MemoryUpdate, query: Viewed) -> Response:
    actor = _actor(who)
    return await who.commit(lambda tx: _viewed(memories.update(tx, store_id, memory_id, params, actor), query.view))


@routes.delete("/{store_id}/memories/{memory_id}", response_model=MemoryDeleted)
async def delete_memory(who: Who, store_id: str, memory_id: str, query: Annotated[DeleteQuery, Query()]) -> Response:
    expected = query.expected_content_sha256
    return await who.commit(lambda tx: memories.delete(tx, store_id, memory_id, _actor(who), expected))


@routes.get("/{store_id}/memory_versions", response_model=Page[MemoryVersion])
async def list_memory_versions(who: Who, store_id: str, query: Annotated[VersionsQuery, Query()]) -> Response:
    actors: list[Actor] = [SessionActor(session_id=query.session_id)] if query.session_id else []
    actors += [ApiActor(api_key_id=query.api_key_id)] if query.api_key_id else []
    only = rows.VersionFilter(query.memory_id, query.operation, actors)

    def page(tx: Tx) -> Page[MemoryVersion]:
        records.get(tx, MemoryStore, store_id)
        if query.service_account_id:  # There are none, so none has written anything.
            return Page(data=[])
        found = rows.version_page(tx, store_id, replace(query.listing(), limit=query.size), only)
        return page_of(found.map(lambda version: _viewed(version, query.view)))

    return await who.show(page)


@routes.get("/{store_id}/memory_versions/{version_id}", response_model=MemoryVersion)
async def get_memory_version(who: Who, store_id: str, version_id: str, query: Viewed) -> Response:
    return await who.show(lambda tx: _viewed(memories.get_version(tx, store_id, version_id), query.view or "full"))


@routes.post("/{store_id}/memory_versions/{version_id}/redact", response_model=MemoryVersion)
async def redact_memory_version(who: Who, store_id: str, version_id: str) -> Response:
    return await who.commit(lambda tx: memories.redact(tx, store_id, version_id, _actor(who)))


def _actor(who: Caller) -> Actor:
    if isinstance(who.credential, Confined) and who.credential.session_id:
        return SessionActor(session_id=who.credential.session_id)
    return ApiActor(api_key_id=who.key_id)


def _viewed(item: _Text, view: View | None) -> _Text:
    return item if view == "full" else item.model_copy(update={"content": None})


def _under(listed: list[Memory], prefix: str, depth: int) -> dict[str, Memory | MemoryPrefix]:
    found: dict[str, Memory | MemoryPrefix] = {}
    for memory in listed:
        if memory.path.startswith(prefix):
            folder, deeper, _ = memory.path.removeprefix(prefix).partition("/")
            item = MemoryPrefix(path=f"{prefix}{folder}/") if depth and deeper else memory
            found[item.path] = item
    return found


def _cursor(path: str) -> str:
    return base64.urlsafe_b64encode(path.encode()).decode().rstrip("=")


def _path_in(cursor: str) -> str:
    try:
        if (path := base64.urlsafe_b64decode(cursor + "==").decode()).startswith("/"):
            return path
    except ValueError:
        pass
    raise Invalid("page: not a cursor from this list")

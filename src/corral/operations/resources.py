"""A session's files, repositories and memory stores, as records under the session."""

import re
from collections.abc import Sequence
from itertools import count, pairwise
from pathlib import PurePosixPath
from urllib.parse import unquote

from pydantic import SecretStr

from corral.domain import clock
from corral.domain.errors import Invalid, NotFound
from corral.domain.ids import new_id
from corral.domain.resources.files import FileDeleted
from corral.domain.resources.memories import MemoryStore
from corral.domain.resources.session_resources import (
    MEMORY,
    MOST_FILES,
    MOST_MEMORY_STORES,
    MOST_REPOSITORIES,
    UPLOADS,
    WORKSPACE,
    FileCopy,
    FileParams,
    MemoryStoreParams,
    MemoryStoreResource,
    Repository,
    RepositoryParams,
    ResourceDeleted,
    ResourceParams,
    SessionResource,
)
from corral.operations import files, self_hosted
from corral.operations.send import lock_unarchived
from corral.store import Tx, jobs, records, secrets, sessions
from corral.vault import Sealer

SYNC_UPLOADS = "sync_uploads"

_LONGEST_SLUG = 250  # Leaves room for a number within a file name's 255 bytes.
_LIMITS = (
    (FileCopy, MOST_FILES, "files"),
    (Repository, MOST_REPOSITORIES, "repositories"),
    (MemoryStoreResource, MOST_MEMORY_STORES, "memory stores"),
)


def of(tx: Tx, session_id: str) -> list[SessionResource]:
    return records.under(tx, SessionResource, [session_id])


def of_each(tx: Tx, session_ids: Sequence[str]) -> dict[str, list[SessionResource]]:
    found: dict[str, list[SessionResource]] = {session_id: [] for session_id in session_ids}
    for resource in records.under(tx, SessionResource, session_ids):
        found[resource.session_id].append(resource)
    return found


def memory_stores(tx: Tx, session_id: str) -> list[MemoryStoreResource]:
    return [each.content for each in of(tx, session_id) if isinstance(each.content, MemoryStoreResource)]


def get(tx: Tx, session_id: str, resource_id: str) -> SessionResource:
    resource = records.get(tx, SessionResource, resource_id)
    if resource.session_id != session_id:
        raise NotFound(f"Session {session_id[:100]!r} has no resource {resource_id}.")
    return resource


def attach(tx: Tx, sealer: Sealer, session_id: str, wanted: Sequence[ResourceParams]) -> None:
    """Gives a new session its resources."""
    attached: list[SessionResource] = []
    for params in wanted:
        if isinstance(params, MemoryStoreParams):
            attached.append(_memory_store(tx, session_id, params, attached))
        elif isinstance(params, FileParams):
            attached.append(_file(tx, session_id, params))
        else:
            attached.append(_repository(tx, sealer, session_id, params))
    _check(attached)


def add(tx: Tx, session_id: str, params: ResourceParams) -> SessionResource:
    session = lock_unarchived(tx, session_id)
    if not isinstance(params, FileParams):
        raise Invalid(f"type: only a file can be added later. Give a {params.type} when the session is created.")
    resource = _file(tx, session_id, params)
    _check(of(tx, session_id))
    self_hosted.check_session(tx, session)
    jobs.schedule(tx, SYNC_UPLOADS, session_id)
    return resource


def rotate(tx: Tx, sealer: Sealer, session_id: str, resource_id: str, token: SecretStr) -> SessionResource:
    lock_unarchived(tx, session_id)
    resource = get(tx, session_id, resource_id)
    if not isinstance(resource.content, Repository):
        raise Invalid(f"authorization_token: {resource_id} is not a repository, and only a repository has a token")
    sealer.keep(tx, resource.id, token.get_secret_value().encode())
    return records.put(tx, resource.model_copy(update={"updated_at": clock.utcnow()}))


def remove(tx: Tx, session_id: str, resource_id: str) -> ResourceDeleted:
    """A repository loses its token. Its clone is the agent's work by now, and stays."""
    lock_unarchived(tx, session_id)
    _remove(tx, get(tx, session_id, resource_id))
    return ResourceDeleted(id=resource_id, session_resource_id=resource_id)


def delete_file(tx: Tx, file_id: str) -> FileDeleted:
    """Deleting a session's copy of a file also unmounts it."""
    mounted = None
    if session_id := files.get(tx, file_id).session_id:
        sessions.lock(tx, session_id)
        copies = {each.content.file_id: each for each in of(tx, session_id) if isinstance(each.content, FileCopy)}
        mounted = copies.get(file_id)
    if mounted:
        _remove(tx, mounted)
    else:
        files.delete(tx, file_id)
    return FileDeleted(id=file_id)


def copy(tx: Tx, sealer: Sealer, from_session_id: str, to_session_id: str) -> None:
    """Gives a new session the resources of another, at the same paths. Neither depends on the other afterwards."""
    for resource in of(tx, from_session_id):
        copy_id, content = new_id("sesrsc"), resource.content
        if isinstance(content, FileCopy):
            content = _copied(tx, content.file_id, to_session_id)
        elif token := sealer.recall(tx, resource.id):
            sealer.keep(tx, copy_id, token)
        records.put(tx, resource.model_copy(update={"id": copy_id, "session_id": to_session_id, "content": content}))


def erase_tokens(tx: Tx, session_id: str) -> None:
    """An archived session has no use for them."""
    for resource in of(tx, session_id):
        secrets.erase(tx, resource.id)


def erase(tx: Tx, session_id: str) -> None:
    """Removes all that a deleted session had: its resources, its copies of files and its outputs."""
    for resource in of(tx, session_id):
        records.remove(tx, resource)
        secrets.erase(tx, resource.id)
    for file in files.of_session(tx, session_id):
        files.erase(tx, file)


def _file(tx: Tx, session_id: str, params: FileParams) -> SessionResource:
    content = _copied(tx, params.file_id, session_id)
    given = PurePosixPath("/", (params.mount_path or params.file_id).lstrip("/"))
    path = given if given.is_relative_to(UPLOADS) else UPLOADS / given.relative_to("/")
    if path == UPLOADS or (params.mount_path or "").endswith("/"):
        raise Invalid(f"mount_path: {params.mount_path} is a folder. End it with a name for the file.")
    return _put(tx, session_id, path, content)


def _copied(tx: Tx, file_id: str, session_id: str) -> FileCopy:
    file = files.copy(tx, file_id, session_id)
    return FileCopy(file_id=file.id, filename=file.filename, size_bytes=file.size_bytes, digest=file.digest)


def _repository(tx: Tx, sealer: Sealer, session_id: str, params: RepositoryParams) -> SessionResource:
    path = WORKSPACE / (params.mount_path or unquote(PurePosixPath(params.url).name).removesuffix(".git"))
    if not path.is_relative_to(WORKSPACE) or ".." in path.parts:
        raise Invalid(f"mount_path: a repository must go in {WORKSPACE}, and {path} does not")
    resource = _put(tx, session_id, path, Repository(url=params.url, checkout=params.checkout))
    if params.authorization_token:
        sealer.keep(tx, resource.id, params.authorization_token.get_secret_value().encode())
    return resource


def _memory_store(
    tx: Tx, session_id: str, params: MemoryStoreParams, others: Sequence[SessionResource]
) -> SessionResource:
    store = records.get(tx, MemoryStore, params.memory_store_id).require_unarchived()
    if any(other.name == store.id for other in others):
        raise Invalid(f"resources: {store.id} is listed twice")
    slug = re.sub(r"[^a-z0-9]+", "-", store.name.lower())[:_LONGEST_SLUG]
    slug = "store" if slug == "-" else slug
    paths = (MEMORY / (slug if number == 1 else f"{slug}-{number}") for number in count(1))
    path = next(path for path in paths if all(other.mount_path != str(path) for other in others))
    content = MemoryStoreResource(
        memory_store_id=store.id,
        mount_path=str(path),
        access=params.access or "read_write",
        name=store.name,
        description=store.description,
        instructions=params.instructions,
    )
    return _put(tx, session_id, path, content)


def _put(
    tx: Tx, session_id: str, path: PurePosixPath, content: FileCopy | Repository | MemoryStoreResource
) -> SessionResource:
    now = clock.utcnow()
    resource = SessionResource(
        id=new_id("sesrsc"),
        created_at=now,
        updated_at=now,
        session_id=session_id,
        mount_path=str(path),
        content=content,
    )
    return records.put(tx, resource)


def _remove(tx: Tx, resource: SessionResource) -> None:
    records.remove(tx, resource)
    secrets.erase(tx, resource.id)
    if isinstance(resource.content, FileCopy):
        files.delete(tx, resource.content.file_id)
        jobs.schedule(tx, SYNC_UPLOADS, resource.session_id)


def _check(resources: Sequence[SessionResource]) -> None:
    for kind, most, name in _LIMITS:
        if sum(isinstance(resource.content, kind) for resource in resources) > most:
            raise Invalid(f"resources: a session can have at most {most} {name}")
    # In this order, a path comes directly before the first of those that lie inside it.
    paths = sorted((PurePosixPath(resource.mount_path) for resource in resources), key=lambda path: path.parts)
    for outer, inner in pairwise(paths):
        if inner.is_relative_to(outer):
            raise Invalid(f"mount_path: {inner} clashes with the resource at {outer}. Give each a path of its own.")

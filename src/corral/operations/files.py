"""Keeping, finding and deleting files. Each file's record owns a reference to its blob."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from corral.blobs import Stored
from corral.domain import clock
from corral.domain.errors import Invalid, NotFound
from corral.domain.ids import new_id
from corral.domain.resources.files import File, Origin
from corral.operations.cleanup import release_blobs
from corral.ports import Job
from corral.store import Store, Tx, jobs, records, references
from corral.store.paging import Cursor

EXPIRE_FILE = "expire_file"


def create(
    tx: Tx,
    filename: str,
    mime_type: str,
    blob: Stored,
    *,
    expires_in_seconds: int | None = None,
    session_id: str | None = None,
    origin: Origin | None = None,
) -> File:
    now = clock.utcnow()
    file = File(
        id=new_id("file"),
        created_at=now,
        updated_at=now,
        filename=filename,
        mime_type=mime_type,
        size_bytes=blob.size,
        digest=blob.digest,
        expires_at=now + timedelta(seconds=expires_in_seconds) if expires_in_seconds else None,
        session_id=session_id,
        origin=origin,
    )
    references.add(tx, file.id, [blob.digest])
    if file.expires_at:
        jobs.schedule(tx, EXPIRE_FILE, file.id, due_at=clock.to_micros(file.expires_at))
    return records.put(tx, file)


def copy(tx: Tx, file_id: str, session_id: str) -> File:
    """The session's own copy, which outlasts the original's expiry or deletion. It shares the bytes."""
    file = _unexpired(_visible(records.share(tx, File, file_id)))
    return create(tx, file.filename, file.mime_type, Stored(file.digest, file.size_bytes), session_id=session_id)


def get(tx: Tx, file_id: str) -> File:
    return _visible(records.get(tx, File, file_id))


def readable(tx: Tx, file_id: str) -> File:
    return _unexpired(get(tx, file_id))


def downloadable(tx: Tx, file_id: str) -> File:
    if (file := readable(tx, file_id)).origin:
        return file
    message = f"File {file_id} was uploaded. Only what an agent puts in its outputs folder can be downloaded."
    raise Invalid(message, code="file_not_downloadable")


def among(tx: Tx, file_ids: Sequence[str]) -> list[File]:
    """Those that exist, newest first."""
    found = []
    for file_id in set(file_ids):
        with suppress(NotFound):
            found.append(get(tx, file_id))
    return sorted(found, key=lambda file: (file.created_at, file.id), reverse=True)


def cursor_at(tx: Tx, file_id: str, *, backward: bool) -> str:
    file = records.get(tx, File, file_id)
    return str(Cursor(order="desc", at=clock.to_micros(file.created_at), id=file.id, backward=backward))


def of_session(tx: Tx, session_id: str) -> list[File]:
    """With the outputs that clients have deleted."""
    return records.under(tx, File, [session_id])


def delete(tx: Tx, file_id: str) -> None:
    """Its record stays, hidden, as a place in the list: clients delete files while they page by id."""
    file = _visible(records.lock(tx, File, file_id))
    records.put(tx, file.model_copy(update={"archived_at": clock.utcnow(), "filename": ""}))
    release_blobs(tx, file.id)


def erase(tx: Tx, file: File) -> None:
    records.remove(tx, file)
    release_blobs(tx, file.id)


def expiry_job(store: Store) -> Job:
    return Job(EXPIRE_FILE, lambda job: store.write(job.workspace_id, lambda tx: release_blobs(tx, job.key)))


def _visible(file: File) -> File:
    if file.archived_at:
        raise NotFound(f"There is no file {file.id!r}.")
    return file


def _unexpired(file: File) -> File:
    if file.expires_at and clock.to_micros(file.expires_at) <= clock.now():
        raise NotFound(f"File {file.id} expired at {file.expires_at:%Y-%m-%d %H:%M} UTC.", code="file_expired")
    return file

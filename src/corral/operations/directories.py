"""Keeping uploaded directories, and starting sessions from them. A session needs only the blobs, and holds its own."""

from contextlib import suppress
from datetime import timedelta

from corral.domain import clock
from corral.domain.errors import NotFound
from corral.domain.ids import new_id
from corral.domain.resources.directories import Directory, DirectoryDeleted
from corral.operations.cleanup import release_blobs
from corral.ports import Job
from corral.sandbox.snapshots import Snapshot
from corral.store import Store, Tx, checkpoints, jobs, records, references
from corral.store.checkpoints import Checkpoint

LIFETIME = timedelta(days=1)

_EXPIRE = "expire_directory"


def create(tx: Tx, tree: Snapshot, blobs: list[str], *, keep: bool) -> Directory:
    now = clock.utcnow()
    sizes = [entry.size for entry in tree.entries.values() if entry.kind != "directory"]
    directory = Directory(
        id=new_id("dir"),
        created_at=now,
        updated_at=now,
        expires_at=None if keep else now + LIFETIME,
        files=len(sizes),
        size_bytes=sum(sizes),
        manifest=tree.digest or "",
        blobs=blobs,
    )
    references.add(tx, directory.id, blobs)
    if directory.expires_at:
        jobs.schedule(tx, _EXPIRE, directory.id, due_at=clock.to_micros(directory.expires_at))
    return records.put(tx, directory)


def start(tx: Tx, session_id: str, directory_id: str) -> None:
    """Makes the directory a new session's first checkpoint. Its files are laid out when a call first needs them."""
    directory = records.share(tx, Directory, directory_id)
    checkpoints.add(tx, session_id, Checkpoint(new_id("ckpt"), "ordered", 0, directory.manifest, (), directory.blobs))


def delete(tx: Tx, directory_id: str) -> DirectoryDeleted:
    records.remove(tx, records.lock(tx, Directory, directory_id))
    release_blobs(tx, directory_id)
    return DirectoryDeleted(id=directory_id)


def expiry_job(store: Store) -> Job:
    def expire(tx: Tx, directory_id: str) -> None:
        with suppress(NotFound):
            delete(tx, directory_id)

    return Job(_EXPIRE, lambda job: store.write(job.workspace_id, lambda tx: expire(tx, job.key)))

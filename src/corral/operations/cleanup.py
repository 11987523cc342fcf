"""Frees what an ended session held outside the database. These are jobs, so a crash only delays them."""

import time

from corral.blobs import GRACE_SECONDS, Blobs
from corral.domain import clock
from corral.hands import Hands
from corral.operations import orders
from corral.ports import Job
from corral.store import Store, Tx, jobs, references
from corral.store.jobs import DueJob

STOP_HANDS, DESTROY_HANDS, COLLECT_BLOBS = "stop_hands", "destroy_hands", "collect_blobs"


def after_archiving(tx: Tx, session_id: str) -> None:
    jobs.schedule(tx, STOP_HANDS, session_id)


def after_deleting(tx: Tx, session_id: str) -> None:
    jobs.schedule(tx, DESTROY_HANDS, session_id)
    orders.erase(tx, session_id)
    release_blobs(tx, session_id)


def release_blobs(tx: Tx, owner_id: str) -> None:
    if references.drop(tx, owner_id):
        # One collection for each period, at the end of the next: by then these blobs are past their grace.
        period = clock.now() // (GRACE_SECONDS * clock.SECOND) + 2
        jobs.schedule(tx, COLLECT_BLOBS, str(period), due_at=period * GRACE_SECONDS * clock.SECOND)


def cleanup_jobs(store: Store, blobs: Blobs, hands: Hands) -> list[Job]:
    async def collect(job: DueJob) -> None:
        as_of = time.time()
        await blobs.collect(job.workspace_id, await store.read(job.workspace_id, references.in_use), as_of)

    return [
        Job(STOP_HANDS, lambda job: hands.stop(job.workspace_id, job.key), at_hands=True),
        Job(DESTROY_HANDS, lambda job: hands.destroy(job.workspace_id, job.key), at_hands=True),
        Job(COLLECT_BLOBS, collect),
    ]

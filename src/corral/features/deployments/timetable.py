"""Keeps one job for each deployment that has a slot to come."""

from corral.domain import clock
from corral.features.deployments.stored import Stored
from corral.store import Tx, jobs

FIRE = "fire_deployment"


def book(tx: Tx, deployment: Stored) -> Stored:
    """Replaces the deployment's job with one for its first slot from now, if it is to fire. The caller saves it."""
    slot = None
    if deployment.cron and not (deployment.paused_reason or deployment.archived_at):
        slot = deployment.cron.next_after(max(clock.now(), deployment.last_slot))  # The clock may have stepped back.
    if slot is not None:
        jobs.schedule(tx, FIRE, deployment.id, due_at=slot)
    elif deployment.next_slot is not None:
        jobs.cancel(tx, FIRE, deployment.id)
    return deployment.model_copy(update={"next_slot": slot})


def due_slot(deployment: Stored) -> int | None:
    """Of the slots that went by while the server was down, only the last is made up for."""
    now = clock.now()
    if deployment.cron is None or deployment.next_slot is None or deployment.next_slot > now:
        return None
    return deployment.cron.latest_until(now, since=deployment.next_slot)


def keep(tx: Tx, deployment: Stored) -> None:
    """For a job that ran with no slot due, as when the clock has just stepped back. Ending would remove its row."""
    if deployment.next_slot is not None:
        jobs.schedule(tx, FIRE, deployment.id, due_at=deployment.next_slot)

"""Ending an order's turn from outside its brain, and the timer that does so when its time is up."""

from contextlib import suppress

from corral.domain import clock
from corral.domain.errors import NotFound
from corral.domain.events.inputs import Interrupt
from corral.domain.resources.orders import Halted, StoredOrder
from corral.domain.scope import Scope
from corral.models.lru import Lru
from corral.operations import orders, send
from corral.operations.orders import Progress
from corral.ports import Job
from corral.store import Store, Tx, jobs, records, sessions

_DEADLINE = "order_deadline"
_KEPT_ROUNDS = 4096
_WHILE_WAITING_SECONDS = 30


async def open_order(store: Store, scope: Scope) -> Progress | None:
    """Other sessions cost no query."""
    if (order_id := scope.work_order_id) is None:
        return None
    progress = await store.read(scope.workspace_id, lambda tx: _progress(tx, order_id))
    return None if progress.is_closed else progress


def halt(tx: Tx, session_id: str, why: Halted) -> None:
    send.send(tx, session_id, [why, Interrupt()])


class Deadlines:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._set = Lru[bool](_KEPT_ROUNDS)
        self.job = Job(_DEADLINE, lambda job: store.write(job.workspace_id, lambda tx: _ring(tx, job.key)))

    async def set(self, workspace_id: str, progress: Progress) -> None:
        if progress.stored.order.limits.time and not self._set.get(key := (progress.stored.id, progress.round)):
            await self._store.write(workspace_id, lambda tx: _wind(tx, progress.stored.id, progress.seconds_left))
            self._set.put(key, True)


def _ring(tx: Tx, order_id: str) -> None:
    with suppress(NotFound):
        sessions.lock(tx, records.get(tx, StoredOrder, order_id).session_id)
        progress = _progress(tx, order_id)
        if progress.status == "needs_input":  # Its clock stands still.
            _wind(tx, order_id, max(progress.seconds_left, _WHILE_WAITING_SECONDS))
        elif progress.status == "running" and not progress.ending and progress.seconds_left > 0:
            _wind(tx, order_id, progress.seconds_left)
        elif progress.status == "running" and not progress.ending:
            halt(tx, progress.session.id, Halted(reason="time", message="The time is up."))


def _wind(tx: Tx, order_id: str, seconds: float) -> None:
    jobs.schedule(tx, _DEADLINE, order_id, due_at=clock.now() + round(seconds * clock.SECOND))


def _progress(tx: Tx, order_id: str) -> Progress:
    return orders.progress(tx, records.get(tx, StoredOrder, order_id))

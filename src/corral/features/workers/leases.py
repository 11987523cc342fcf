"""The life of a piece of work: queued, held by one worker under a lease, stopped, and queued again.

Every change holds the session's lock, as appends do. So a call is logged either before its work is stopped, which
then sees it, or afterwards, and then it queues the work.
"""

from contextlib import suppress
from typing import Any

from corral.domain import clock
from corral.domain.errors import CorralError, NotFound
from corral.features.workers import calls
from corral.features.workers.models import Heartbeat, LeaseState, Ticket, Work, key_of
from corral.store import Tx, jobs, records, sessions
from corral.store.paging import Listing

REVIEW = "review_work"
NO_HEARTBEAT = "NO_HEARTBEAT"
STARTING_SECONDS = 300
"""From the acknowledgement to the first heartbeat. A worker may have a machine to boot."""
PARTING_SECONDS = 300
"""A token outlives its work by this much, so that a worker which was told to stop can still save memories."""
UNUSED_SECONDS = 60
MOST_FRUITLESS_STOPS = 3

_UNKNOWN = (
    "The outcome of this call is unknown: the worker that had taken it {} before it sent a result. It was not run "
    "again. Check whether it took effect before you repeat it. The next call gets a new shell."
)
_GIVEN_UP = (
    f"Not run: {MOST_FRUITLESS_STOPS} times in a row, the work was stopped before a worker had read its calls. The "
    "worker's log says why. One cause is a memory folder that it cannot create."
)


class LeaseLost(CorralError):
    status = 412
    kind = "invalid_request_error"

    def __init__(self, work: Work) -> None:
        message = "expected_last_heartbeat: this is not the last heartbeat, so another worker may hold the lease"
        super().__init__(message, code="heartbeat_precondition_failed")
        self.current_state = LeaseState(
            last_heartbeat=work.latest_heartbeat_at,
            lease_extended=False,
            state=work.state,
            ttl_seconds=work.ttl_seconds,
        )


def topic(environment_id: str) -> str:
    return f"work/{environment_id}"


def find(tx: Tx, environment_id: str, session_id: str) -> Work | None:
    with suppress(NotFound):
        return records.get(tx, Work, key_of(environment_id, session_id))
    return None


def get(tx: Tx, environment_id: str, work_id: str) -> Work:
    if not (work := find(tx, environment_id, work_id)):
        raise NotFound(f"Environment {environment_id} has no work {work_id[:100]!r}.")
    return work


def lock(tx: Tx, environment_id: str, work_id: str) -> Work:
    sessions.lock(tx, get(tx, environment_id, work_id).id)
    return get(tx, environment_id, work_id)


def save(tx: Tx, work: Work, **changes: Any) -> Work:
    return records.put(tx, work.touched(**changes))


def need(tx: Tx, environment_id: str, session_id: str) -> None:
    """Queues the session, unless it is queued already or has a worker."""
    if not (work := find(tx, environment_id, session_id)):
        now = clock.utcnow()
        _queue(tx, Work(id=session_id, environment_id=environment_id, created_at=now, updated_at=now))
    elif work.state == "stopped":
        _queue(tx, work)


def acknowledge(tx: Tx, work: Work) -> Work:
    if work.state != "queued":
        return work
    _leave_queue(tx, work)
    return _lease(tx, work, STARTING_SECONDS, state="starting", acknowledged_at=clock.utcnow())


def heartbeat(tx: Tx, work: Work, expected: str | None, seconds: int) -> Heartbeat:
    if work.state == "active" and _keeps_others_waiting(tx, work):
        work = stop(tx, work, force=False)
    if extended := work.state not in ("stopping", "stopped"):
        if expected not in (None, work.latest_heartbeat_at or NO_HEARTBEAT):
            raise LeaseLost(work)
        now = clock.utcnow()
        stamp = now.isoformat(timespec="microseconds").replace("+00:00", "Z")
        changes = {"state": "active", "started_at": work.started_at or now, "latest_heartbeat_at": stamp}
        work = _lease(tx, acknowledge(tx, work), seconds, **changes)
    last = work.latest_heartbeat_at or ""
    return Heartbeat(last_heartbeat=last, lease_extended=extended, state=work.state, ttl_seconds=work.ttl_seconds)


def stop(tx: Tx, work: Work, *, force: bool, by_its_worker: bool = False) -> Work:
    if work.state == "stopped" or (work.state == "stopping" and not force):
        return work
    work = work.model_copy(update={"stop_requested_at": work.stop_requested_at or clock.utcnow()})
    if work.is_held and not force:
        return _lease(tx, work, work.ttl_seconds + PARTING_SECONDS, state="stopping", ttl_seconds=work.ttl_seconds)
    _leave_queue(tx, work)
    was_read = work.shown_seq > 0
    # Most custom tools are the application's. A worker that leaves in good order has answered those that are its own.
    work, waiting = _released(tx, work, "was stopped", spare_custom=by_its_worker)
    fruitless = work.fruitless_stops + 1 if waiting and not was_read else 0
    if fruitless >= MOST_FRUITLESS_STOPS:
        for call in waiting:
            calls.close(tx, work.id, call, _GIVEN_UP)
        work, waiting = _released(tx, work, "was stopped")
        fruitless = 0
    now = clock.now()
    if waiting:  # After a pause, since a worker that cannot serve it would take it again at once.
        _review_at(tx, work, now + 2**fruitless * clock.SECOND // 2)
    else:
        jobs.cancel(tx, REVIEW, work.key)
    ending = {"stopped_at": clock.to_datetime(now), "expires_at": now + PARTING_SECONDS * clock.SECOND}
    return save(tx, work, state="stopped", fruitless_stops=fruitless, **ending)


def review(tx: Tx, environment_id: str, session_id: str) -> None:
    """Takes the work from a worker that has fallen silent, and offers it again if it is still needed."""
    try:
        work = lock(tx, environment_id, session_id)
    except NotFound:
        return
    if work.is_held and clock.now() < work.expires_at:
        _review_at(tx, work, work.expires_at)
    elif work.state == "stopping" or sessions.get(tx, session_id).archived_at:
        stop(tx, work, force=True)
    elif work.is_held:
        _queue(tx, _released(tx, work, "fell silent")[0])
    elif work.state == "stopped" and any(not call.is_answered for call in calls.open_calls(tx, work)):
        _queue(tx, work)


def erase(tx: Tx, work: Work) -> None:
    _leave_queue(tx, work)
    jobs.cancel(tx, REVIEW, work.key)
    records.remove(tx, work)


def _queue(tx: Tx, work: Work) -> None:
    now = clock.utcnow()
    kept = {"id", "environment_id", "created_at", "metadata", "answered_seq", "withheld", "fruitless_stops"}
    records.put(tx, Work(**work.model_dump(include=kept), updated_at=now))
    records.put(tx, Ticket(id=work.id, environment_id=work.environment_id, created_at=now, updated_at=now))
    tx.signal(topic(work.environment_id))


def _leave_queue(tx: Tx, work: Work) -> None:
    if work.state == "queued":
        records.remove(tx, records.get(tx, Ticket, work.key))


def _lease(tx: Tx, work: Work, seconds: int, **changes: Any) -> Work:
    _review_at(tx, work, expires_at := clock.now() + seconds * clock.SECOND)
    return save(tx, work, **{"ttl_seconds": seconds, "expires_at": expires_at} | changes)


def _review_at(tx: Tx, work: Work, moment: int) -> None:
    jobs.schedule(tx, REVIEW, work.key, {"environment_id": work.environment_id, "session_id": work.id}, due_at=moment)


def _released(tx: Tx, work: Work, fate: str, *, spare_custom: bool = False) -> tuple[Work, list[calls.OpenCall]]:
    """Ends the calls that its worker may have started. Also returns those that are left for the next."""
    session = sessions.get(tx, work.id)
    still_open = [] if session.archived_at else calls.open_calls(tx, work)
    waiting, withheld = [], []
    for call in still_open:
        if call.is_answered:
            withheld.append(call.entry.id)
        elif calls.may_have_started(tx, work, call) and not (spare_custom and call.is_custom):
            calls.close(tx, work.id, call, _UNKNOWN.format(fate))
            withheld.append(call.entry.id)
        else:
            waiting.append(call)
    answered_seq = still_open[0].entry.seq - 1 if still_open else session.last_seq
    return work.model_copy(update={"withheld": withheld, "answered_seq": answered_seq, "shown_seq": 0}), waiting


def _keeps_others_waiting(tx: Tx, work: Work) -> bool:
    """A worker leaves a session some time after a turn. One that never has a turn would keep it for ever."""
    is_old = work.started_at and clock.now() - clock.to_micros(work.started_at) > UNUSED_SECONDS * clock.SECOND
    if not is_old or work.shown_seq:
        return False
    session = sessions.get(tx, work.id)
    is_unused = session.status == "idle" and not session.standing.stop_reason
    return is_unused and bool(records.page(tx, Ticket, Listing(1), parent_id=work.environment_id).items)

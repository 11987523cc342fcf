"""Dreams on a schedule, each over the sessions that are new since the last. A store has at most one schedule."""

from contextlib import suppress

from corral.domain import clock
from corral.domain.cron import Cron
from corral.domain.errors import Conflict, CorralError, NotFound
from corral.domain.resources.memories import MemoryStore
from corral.features.dreams import dreams
from corral.features.dreams.models import (
    DreamCreate,
    DreamSchedule,
    Manner,
    NewSessions,
    ScheduleCreate,
    ScheduleDeleted,
    StoredDream,
    StoreRef,
)
from corral.models import Models
from corral.store import Tx, jobs, records

JOB = "dream_schedule"


def put(tx: Tx, models: Models, params: ScheduleCreate) -> DreamSchedule:
    now, key = clock.now(), "drms_" + params.memory_store_id.removeprefix("memstore_")
    Cron.parse(params.schedule.expression, params.schedule.timezone, after=now)
    moment = clock.to_datetime(now)
    schedule = DreamSchedule(id=key, created_at=moment, updated_at=moment, **dict(params))
    with suppress(NotFound):
        old = records.lock(tx, DreamSchedule, key)
        schedule = schedule.model_copy(update={"created_at": old.created_at, "last_dream_id": old.last_dream_id})
    dreams.checked_model(tx, models, params.memory_store_id, params)
    return _armed(tx, schedule)


def delete(tx: Tx, schedule_id: str) -> ScheduleDeleted:
    records.remove(tx, records.lock(tx, DreamSchedule, schedule_id))
    jobs.cancel(tx, JOB, schedule_id)
    return ScheduleDeleted(id=schedule_id)


def fire(tx: Tx, models: Models, schedule_id: str) -> None:
    """The dream and the next slot commit together, so a slot fires once. Those missed meanwhile make one dream."""
    try:
        schedule = records.lock(tx, DreamSchedule, schedule_id)
    except NotFound:
        return
    if records.state(tx, MemoryStore.kind, schedule.memory_store_id) != "active":
        delete(tx, schedule_id)
        return
    if schedule.next_run_at and clock.to_micros(schedule.next_run_at) <= clock.now():
        try:
            with tx.attempt():
                result = {"last_dream_id": _dream(tx, models, schedule).id, "skipped": None}
        except CorralError as error:
            result = {"skipped": error.message}
        schedule = schedule.model_copy(update=result)
    _armed(tx, schedule)


def _dream(tx: Tx, models: Models, schedule: DreamSchedule) -> StoredDream:
    if schedule.last_dream_id and not records.get(tx, StoredDream, schedule.last_dream_id).stopped:
        raise Conflict(f"{schedule.last_dream_id} was still running.")
    records.act_for_creator(tx, DreamSchedule.kind, schedule.id)
    manner = {name: getattr(schedule, name) for name in Manner.model_fields}
    source, new = StoreRef(memory_store_id=schedule.memory_store_id), NewSessions(scope=schedule.scope)
    return dreams.create(tx, models, DreamCreate(inputs=[source, new], **manner))


def _armed(tx: Tx, schedule: DreamSchedule) -> DreamSchedule:
    slot = Cron(schedule.schedule.expression, schedule.schedule.timezone).next_after(clock.now())
    if slot:
        jobs.schedule(tx, JOB, schedule.id, due_at=slot)
    return records.put(tx, schedule.model_copy(update={"next_run_at": clock.to_datetime(slot) if slot else None}))

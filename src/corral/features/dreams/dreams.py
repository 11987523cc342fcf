"""What a client can do with a dream."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from corral.domain import clock, json
from corral.domain.errors import Conflict, Invalid, NotFound
from corral.domain.events.inputs import Interrupt
from corral.domain.ids import new_id
from corral.domain.resources.agents import ModelConfig
from corral.domain.resources.memories import MemoryStore
from corral.features.dreams import ledger
from corral.features.dreams.models import (
    Bookmark,
    Dream,
    DreamCreate,
    DreamModel,
    DreamUsage,
    Manner,
    NewSessions,
    Sessions,
    Status,
    StoredDream,
    StoreRef,
    UpdateExisting,
)
from corral.models import Models
from corral.operations import send
from corral.store import Tx, jobs, records, sessions, tables
from corral.store.paging import Listing, Slice, by_age
from corral.store.sessions import SessionRow

JOB = "dream"


def create(tx: Tx, models: Models, params: DreamCreate) -> StoredDream:
    source = next(each for each in params.inputs if isinstance(each, StoreRef))
    model = checked_model(tx, models, source.memory_store_id, params)
    wanted = next(each for each in params.inputs if not isinstance(each, StoreRef))
    read, bookmark = _sessions(tx, source.memory_store_id, wanted)
    now = clock.utcnow()
    dream = StoredDream(
        id=new_id("drm"),
        inputs=[each if isinstance(each, StoreRef) else read for each in params.inputs],
        model=model,
        instructions=params.instructions,
        output_behavior=params.output_behavior,
        bookmark=bookmark,
        created_at=now,
        updated_at=now,
    )
    if dream.in_place:
        shared = ledger.of(tx, dream.store_id)
        if shared.writer:
            raise Conflict(f"{shared.writer} is still writing to {dream.store_id}. Wait for it, or cancel it.")
        records.put(tx, shared.model_copy(update={"writer": dream.id}))
    jobs.schedule(tx, JOB, dream.id)
    return records.put(tx, dream)


def checked_model(tx: Tx, models: Models, store_id: str, manner: Manner) -> DreamModel:
    """Locks the store, checks that it can be dreamed about in this manner, and returns the model that would do so."""
    if records.lock(tx, MemoryStore, store_id).archived_at:
        raise Invalid(f"{store_id} is archived, so no dream can use it.")
    if isinstance(manner.output_behavior, UpdateExisting) and manner.output_behavior.memory_store_id != store_id:
        raise Invalid(f"output_behavior.memory_store_id: must be the store that the dream reads, {store_id}")
    if not (model_id := manner.model.id if manner.model else models.roles.dreamer or models.default_model):
        raise Invalid("model: name one, or set roles.dreamer or default_model in corral.toml")
    models.check(ModelConfig(id=model_id))
    return DreamModel(id=model_id, speed="standard")


def _sessions(tx: Tx, store_id: str, wanted: Sessions | NewSessions) -> tuple[Sessions, Bookmark | None]:
    if isinstance(wanted, Sessions):
        return Sessions(session_ids=sorted(sessions.get(tx, each).id for each in wanted.session_ids)), None
    if not (marks := ledger.unread(tx, store_id, wanted.scope)):
        which = "that has this store" if wanted.scope == "memory_store" else "in the workspace"
        raise Invalid(f"No session {which} has finished a turn since the last dream.", code="no_new_sessions")
    return Sessions(session_ids=sorted(mark.session_id for mark in marks)), marks[-1]


def page(tx: Tx, listing: Listing, statuses: Sequence[Status]) -> Slice[Dream]:
    row = tables.records.c
    conditions = [row.kind == StoredDream.kind, *([row.name.in_(map(json.text, statuses))] if statuses else ())]
    rows = by_age(tx, tables.records, listing, *conditions)
    return rows.map(lambda found: shown(tx, StoredDream.model_validate_json(found.body)))


def shown(tx: Tx, dream: StoredDream) -> Dream:
    fields = {name: getattr(dream, name) for name in Dream.model_fields}
    if dream.session_id and not dream.stopped:
        with suppress(NotFound):
            fields["usage"] = usage(sessions.get(tx, dream.session_id))
    return Dream(**fields)


def usage(session: SessionRow) -> DreamUsage:
    used = session.standing
    return DreamUsage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_input_tokens=used.cache_read_tokens,
        cache_creation_input_tokens=used.cache_write_tokens,
    )


def cancel(tx: Tx, dream_id: str) -> StoredDream:
    dream, session = lock(tx, dream_id)
    if dream.status == "canceled":
        return dream
    if not dream.is_live:
        raise Invalid(f"{dream.id} has {dream.status}, so it cannot be canceled.")
    return end(tx, dream, session, status="canceled")


def archive(tx: Tx, dream_id: str) -> StoredDream:
    if (dream := records.lock(tx, StoredDream, dream_id)).is_live:
        raise Invalid(f"{dream.id} is {dream.status}, so it cannot be archived. Cancel it first.")
    return records.archive(tx, StoredDream, dream_id)


def lock(tx: Tx, dream_id: str) -> tuple[StoredDream, SessionRow | None]:
    """With its session, if that exists. The session's lock comes first, as it does when the dream's tools write."""

    def session_of(dream: StoredDream) -> SessionRow | None:
        with suppress(NotFound):
            return sessions.lock(tx, dream.session_id) if dream.session_id else None
        return None

    session = session_of(records.get(tx, StoredDream, dream_id))
    dream = records.lock(tx, StoredDream, dream_id)
    return dream, session or session_of(dream)


def end(tx: Tx, dream: StoredDream, session: SessionRow | None, **ending: Any) -> StoredDream:
    """From this commit on the dream writes nothing. Its job archives the session once that has stopped."""
    if session and not is_at_rest(session):
        send.send(tx, session.id, [Interrupt()])
    return change(tx, dream, ended_at=clock.utcnow(), **ending)


def is_at_rest(session: SessionRow) -> bool:
    return session.status in ("idle", "terminated")


def change(tx: Tx, dream: StoredDream, **fields: Any) -> StoredDream:
    return records.put(tx, dream.touched(**fields))

"""The job that sees a dream through. Each step is one transaction, so after a crash it simply runs again."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from corral.domain.errors import CapReached, CorralError, NotFound
from corral.domain.events.previews import Preview
from corral.domain.events.session import SessionError
from corral.domain.resources.memories import MemoryStore, MemoryStoreCreate, SessionActor
from corral.features.dreams import dreamer, dreams, ledger
from corral.features.dreams.models import DreamError, StoredDream, StoreRef
from corral.operations import memories
from corral.operations import sessions as session_operations
from corral.store import Store, Tx, log, records
from corral.store.jobs import DueJob
from corral.store.sessions import SessionRow

LONGEST_SECONDS = 4 * 3600
"""Nobody watches a dream, so a model that goes in circles has to be stopped."""

_POLL_SECONDS = 5


async def run(store: Store, job: DueJob) -> None:
    write, deadline = partial(store.write, job.workspace_id), time.monotonic() + LONGEST_SECONDS
    dream, news = await write(partial(_start, dream_id=job.key)), asyncio.Event()

    def hear(heard: Any) -> None:
        at_work = isinstance(heard, list) and heard[-1].type != "session.status_idle"
        if not (at_work or isinstance(heard, Preview)):
            news.set()

    with store.hub.listen(log.topic(dream.session_id or ""), hear):
        while not await write(partial(_finish, dream_id=job.key, overdue=time.monotonic() > deadline)):
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), _POLL_SECONDS)
            news.clear()


def _start(tx: Tx, dream_id: str) -> StoredDream:
    dream = records.lock(tx, StoredDream, dream_id)
    if dream.status != "pending":
        return dream
    if fault := _store_fault(tx, dream.store_id, "input"):
        return dreams.end(tx, dream, None, status="failed", error=fault)
    source = output = records.get(tx, MemoryStore, dream.store_id)
    records.act_for_creator(tx, StoredDream.kind, dream.id)
    try:
        with tx.attempt():
            session_id = dreamer.open_session(tx, dream, source)
    except CapReached as error:
        return dreams.end(tx, dream, None, status="failed", error=DreamError(type=error.kind, message=error.message))
    if not dream.in_place:
        name = f"{source.name[:200]} (dream {dream.id.removeprefix('drm_')[:8]})"
        params = MemoryStoreCreate(name=name, description=source.description, metadata={"corral.dream": dream.id})
        output = memories.clone_store(tx, source.id, params, SessionActor(session_id=session_id))
    outputs = [StoreRef(memory_store_id=output.id)]
    return dreams.change(tx, dream, status="running", session_id=session_id, outputs=outputs)


def _finish(tx: Tx, dream_id: str, *, overdue: bool) -> bool:
    """False while the session is at work."""
    dream, session = dreams.lock(tx, dream_id)
    if dream.stopped:
        return True
    if session and not dreams.is_at_rest(session):
        if overdue and dream.is_live:
            fault = DreamError(type="timeout", message=f"The dream was stopped after {LONGEST_SECONDS // 3600} hours.")
            dreams.end(tx, dream, session, status="failed", error=fault)
        return False
    if dream.is_live:
        dream = dreams.end(tx, dream, session, **_ending(tx, dream, session))
    if session:
        session_operations.archive(tx, session.id)
    dreams.change(tx, dream, stopped=True, usage=dreams.usage(session) if session else dream.usage)
    with suppress(NotFound):
        records.lock(tx, MemoryStore, dream.store_id)
        shared = ledger.of(tx, dream.store_id)
        if dream.status == "completed" and dream.bookmark:
            shared = shared.read_through(dream.bookmark)
        records.put(tx, shared.model_copy(update={"writer": None}) if shared.writer == dream.id else shared)
    return True


def _ending(tx: Tx, dream: StoredDream, session: SessionRow | None) -> dict[str, Any]:
    if session is None:
        return {"status": "failed", "error": DreamError(type="internal_error", message="Its session was deleted.")}
    everything, reason = range(session.last_seq + 1), session.standing.stop_reason
    last_input = log.nearest(tx, session.id, everything, ("user.interrupt", "user.message"), last=True)
    if last_input and last_input.type == "user.interrupt":
        return {"status": "canceled"}
    fault = _store_fault(tx, dream.outputs[0].memory_store_id, "output")
    if not fault and (stop := reason.type if reason else "internal_error") != "end_turn":
        entry = log.nearest(tx, session.id, everything, ("session.error",), last=True)
        if stop == "retries_exhausted" and entry and isinstance(event := entry.event(), SessionError):
            fault = DreamError(type=event.error.type, message=event.error.message)
        else:
            fault = DreamError(type=stop, message=f"The dream's session stopped early: {stop}.")
    return {"status": "failed", "error": fault} if fault else {"status": "completed"}


def _store_fault(tx: Tx, store_id: str, role: str) -> DreamError | None:
    try:
        memories.lock_unarchived(tx, store_id)
    except CorralError:
        message = f"The {role} store {store_id} was archived or deleted."
        return DreamError(type=f"{role}_memory_store_unavailable", message=message)
    return None

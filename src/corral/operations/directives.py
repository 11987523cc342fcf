"""Changes to a session's context from outside. Each is an inbox row, which the brain applies between requests."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from corral.context import Transcript
from corral.domain.errors import Invalid
from corral.domain.events import Event, context, inputs, model
from corral.domain.events.calls import Result, Use
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.events.previews import Preview
from corral.domain.events.threads import MessageReceived
from corral.operations.send import lock_unarchived
from corral.store import Store, Tx, inbox, log, sessions
from corral.store.log import Entry

PATIENCE_SECONDS = 20

_IN_A_VIEW = (
    Use,
    Result,
    inputs.UserMessage,
    inputs.SystemMessage,
    model.AgentMessage,
    model.Notice,
    context.Appended,
    context.Compacted,
    context.BranchDropped,
    context.HandedOff,
    MessageReceived,
    OutcomeDefined,
)


def post(tx: Tx, session_id: str, directive: Event) -> Event:
    inbox.post(tx, session_id, lock_unarchived(tx, session_id).primary_thread_id, [directive])
    return directive


def pin(tx: Tx, session_id: str, params: context.PinParams, transcript: Transcript) -> Event:
    if params.supersedes and params.supersedes not in transcript.pins:
        _require_in_a_view(tx, session_id, "supersedes", params.supersedes, transcript)
    return post(tx, session_id, context.Pinned(**dict(params)))


def exclude(tx: Tx, session_id: str, params: context.ExclusionParams, transcript: Transcript) -> Event:
    for event_id in params.event_ids:
        _require_in_a_view(tx, session_id, "event_ids", event_id, transcript)
    return post(tx, session_id, context.Excluded(**dict(params)))


async def outcome(store: Store, workspace_id: str, find: Callable[[Tx], Entry | None], session_id: str) -> Entry | None:
    """Waits for an event to be logged. None if it takes too long, as when the model is in a long reply."""

    def look(tx: Tx) -> Entry | None:
        entry = find(tx)
        if entry is None and sessions.get(tx, session_id).archived_at:
            raise Invalid(f"Session {session_id} was archived before this could be done.")
        return entry

    news = asyncio.Event()
    with (
        store.hub.listen(log.topic(session_id), lambda heard: None if isinstance(heard, Preview) else news.set()),
        suppress(TimeoutError),
    ):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not (entry := await store.read(workspace_id, look)):
                await news.wait()
                news.clear()
            return entry
    return None


def compaction_for(tx: Tx, session_id: str, request_id: str) -> Entry | None:
    """No other compaction can come between a request being taken and being met."""
    request = log.find(tx, session_id, request_id)
    return request and log.first_from(
        tx, session_id, request.seq, "corral.context_compacted", thread_id=request.thread_id
    )


def _require_in_a_view(tx: Tx, session_id: str, field: str, event_id: str, transcript: Transcript) -> None:
    entry = log.find(tx, session_id, event_id)
    if entry is None:
        raise Invalid(f"{field}: session {session_id} has no event {event_id!r}.")
    if entry.thread_id not in (None, sessions.get(tx, session_id).primary_thread_id):
        raise Invalid(f"{field}: {event_id} belongs to the child thread {entry.thread_id}, and not to the primary.")
    event = entry.event()
    if isinstance(event, context.Pinned):
        pins = ", ".join(transcript.pins) or "none"
        advice = (
            "Lift it instead." if event_id in transcript.pins else f"It is no longer in force. The pins are: {pins}."
        )
        raise Invalid(f"{field}: {event_id} is a pin. {advice}")
    if not isinstance(event, _IN_A_VIEW):
        raise Invalid(f"{field}: {event_id} is a {entry.type} event, which the model never sees.")

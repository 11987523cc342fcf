"""Which logs `recall` and `search_log` may read, and how much of them fits in one result."""

from collections.abc import AsyncIterator, Set
from dataclasses import dataclass
from functools import partial

from corral.brain.pictures import Pictures
from corral.context import Transcript, budget
from corral.domain.errors import NotFound
from corral.domain.events.context import HandedOff
from corral.domain.scope import Scope
from corral.search.contents import CONVERSATION
from corral.store import Store, Tx, log, sessions
from corral.store.sessions import SessionRow

_OPENING = range(1, 100)


@dataclass(frozen=True, slots=True)
class Source:
    session_id: str
    thread_id: str
    hidden: Set[str]
    pins: Set[str]
    """Those that still hold."""


async def sources(store: Store, pictures: Pictures, scope: Scope) -> AsyncIterator[Source]:
    """This session, then the one that handed off to it, and so on, while they exist. Exclusions add up on the way."""
    session_id, thread_id, transcript, hidden = scope.session_id, scope.thread_id, pictures.current(scope), set[str]()
    while True:
        hidden = hidden | transcript.window.hidden_ids
        yield Source(session_id, thread_id, hidden, frozenset(transcript.pins))
        if scope.parent_id:  # A child's history starts with its task.
            return
        try:
            if not (earlier := await store.read(scope.workspace_id, partial(_handed_from, session_id=session_id))):
                return
            session_id, thread_id = earlier.id, earlier.primary_thread_id
            transcript = (await pictures.at(scope.workspace_id, session_id)).transcript
        except NotFound:
            return


def room_for_result(transcript: Transcript) -> int:
    """The tokens that a result can count on, whatever the other calls of its step return."""
    assert transcript.setup, "a tool runs after a request"
    limit = budget.result_limit(transcript.setup.budget)
    return min(limit, 2 * limit // max(1, len(transcript.open_step.calls) if transcript.open_step else 1))


def _handed_from(tx: Tx, session_id: str) -> SessionRow | None:
    first = [entry.event() for entry in log.among(tx, session_id, _OPENING, CONVERSATION, 1)]
    return sessions.get(tx, first[0].from_session_id) if first and isinstance(first[0], HandedOff) else None

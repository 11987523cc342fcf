"""How the dreamer sees past sessions: in pages that fit its context, however long the sessions are."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from corral.context.units import abridged, text_of
from corral.domain import clock, json
from corral.domain.errors import Invalid, NotFound
from corral.domain.events import Event
from corral.domain.events.calls import Result, Use
from corral.domain.events.context import HandedOff, Pinned, StateUpdated
from corral.domain.events.inputs import Confirmation, SystemMessage, UserMessage
from corral.domain.events.model import AgentMessage, Notice
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.events.threads import MessageReceived
from corral.domain.messages import Text
from corral.domain.resources.common import Id
from corral.domain.wire import Wire
from corral.features.dreams import changes
from corral.features.dreams.models import StoredDream
from corral.features.dreams.tool import DreamTool, Occasion, Position, StoreTool, excerpt, listing
from corral.operations.past import Past
from corral.ports import Outcome
from corral.search import Hit
from corral.search.contents import contents, types_of
from corral.search.terms import terms_of
from corral.store import Tx, sessions
from corral.store.sessions import SessionRow

_TOLD = (UserMessage, SystemMessage, OutcomeDefined, MessageReceived, Pinned, HandedOff, Notice, Confirmation)
_WORDS = (*_TOLD, AgentMessage, StateUpdated)
_SHOWN = types_of(*_WORDS, Use, Result)
_WORDS_TOKENS, _CALL_TOKENS, _HEADING_TOKENS = 2000, 250, 40
_HITS_IN_A_SESSION = 3


class From(Wire):
    after: Position = 0


class ListSessions(StoreTool[From]):
    """List the sessions to learn from, oldest first."""

    name, shape = "list_sessions", From

    def work(self, tx: Tx, now: Occasion, given: From) -> Outcome:
        lines = [
            f"{each.id} {clock.to_datetime(each.created_at):%Y-%m-%d %H:%M} {each.setup.agent.name}: "
            + abridged(each.setup.title or "(no title)", 30)
            for each in existing(tx, now.dream)
        ]
        items = list(enumerate(lines, 1))[given.after :]
        return Outcome.text(listing(items, now.room, lambda last: f'list_sessions {{"after": {last}}}'))


class SessionPage(From):
    session_id: Id


class ReadSession(StoreTool[SessionPage]):
    """Read a session, a page at a time. Each event has its id, and a long one is shortened."""

    name, shape = "read_session", SessionPage

    def work(self, tx: Tx, now: Occasion, given: SessionPage) -> Outcome:
        if given.session_id not in now.dream.session_ids:
            raise Invalid(f"{given.session_id!r} is not one of this dream's sessions. list_sessions has them.")
        events = Past(tx, given.session_id).events(_SHOWN, after=given.after)
        items = ((seq, _narrated(event, now.room - _HEADING_TOKENS)) for seq, event in events)

        def way_on(last: int) -> str:
            return f"read_session {json.text({'session_id': given.session_id, 'after': last})}"

        return Outcome.text(listing(items, now.room, way_on))


class EventPage(Wire):
    event_id: Id
    offset: Position = 0


class ReadEvent(StoreTool[EventPage]):
    """Read the whole of an event that was shortened."""

    name, shape = "read_event", EventPage

    def work(self, tx: Tx, now: Occasion, given: EventPage) -> Outcome:
        for session_id, event in changes.cited(tx, now.dream, [given.event_id]):
            if event.type in _SHOWN and Past(tx, session_id).holds(event):
                return Outcome.text(excerpt(_text(event), given.offset, now.room))
        raise Invalid(f"This dream's sessions have no event {given.event_id!r} that can be read.")


class Wanted(Wire):
    query: Annotated[str, Field(min_length=1, max_length=1000)]


class SearchSessions(DreamTool[Wanted]):
    """Search all the sessions for words, an identifier or an error text, to see whether an entry still holds."""

    name, shape = "search_sessions", Wanted

    async def answer(self, workspace_id: str, now: Occasion, given: Wanted) -> Outcome:
        found: list[tuple[str, Hit]] = []
        for session_id in now.dream.session_ids:
            with suppress(NotFound):
                found += ((session_id, hit) for hit in await self._hits(workspace_id, session_id, given.query))
        # Scores from different logs cannot be compared.
        terms = set(terms_of(given.query))
        found.sort(key=lambda each: (not each[1].exact, -len(terms.intersection(terms_of(each[1].passage)))))
        items = enumerate(f"[{hit.event_id}] {hit.type} in {session_id}\n{hit.passage}" for session_id, hit in found)
        return Outcome.text(listing(items, now.room, lambda _: "ask with other words") if found else "Nothing matches.")

    async def _hits(self, workspace_id: str, session_id: str, query: str) -> list[Hit]:
        """Only among what `read_session` shows: a child or a summary may repeat what the user has excluded."""

        def reach(tx: Tx) -> tuple[str, frozenset[str]]:
            past = Past(tx, session_id)
            return past.session.primary_thread_id, past.hidden

        thread_id, hidden = await self.core.store.read(workspace_id, reach)
        hits = await self.core.search.find(workspace_id, session_id, query, hidden=hidden, thread_id=thread_id)
        return [hit for hit in hits if hit.type in _SHOWN][:_HITS_IN_A_SESSION]


def existing(tx: Tx, dream: StoredDream) -> list[SessionRow]:
    """A session may have been deleted since the dream was made."""

    def rows() -> Iterator[SessionRow]:
        for session_id in dream.session_ids:
            with suppress(NotFound):
                yield sessions.get(tx, session_id)

    return sorted(rows(), key=lambda session: session.created_at)


def _narrated(event: Event, room: int) -> str:
    text = abridged(_text(event), min(room, _WORDS_TOKENS if isinstance(event, _WORDS) else _CALL_TOKENS))
    failed = " (failed)" if isinstance(event, Result) and event.is_error else ""
    return f"[{event.id}] {event.type}{failed}: {text}"


def _text(event: Event) -> str:
    return text_of(part if isinstance(part, Text) else Text(f"[{part.media_type}]") for part in contents(event))

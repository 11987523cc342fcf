"""Reads the latest sessions, and says which procedures in them deserve a skill."""

import asyncio
from functools import partial
from itertools import islice

from corral.api.core import Core
from corral.context.units import content_of, text_of
from corral.domain.errors import NotFound
from corral.domain.events.calls import Use
from corral.domain.events.inputs import UserMessage
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.wire import Wire
from corral.features.learning import commands, likeness, procedures
from corral.features.learning.procedures import Suggestion, Trace
from corral.features.learning.recurrence import Group
from corral.models import ModelError, Models
from corral.operations.past import Past, is_dreamer
from corral.search.contents import types_of
from corral.store import Tx, sessions
from corral.store.paging import Listing

MOST_EVENTS = 2000
"""Of each session's messages and calls."""
MOST_EMBEDDED, TEXTS_IN_A_REQUEST, EMBEDDING_SECONDS = 300, 16, 45

_LONGEST_MESSAGE = 20_000


class Suggestions(Wire):
    data: list[Suggestion]
    sessions_read: int
    embedding_fault: str | None = None
    """Why the embedding model was not used, although there is one."""


async def suggest(core: Core, workspace_id: str, *, last: int, least_sessions: int) -> Suggestions:
    read = partial(core.store.read, workspace_id)
    session_ids = await read(partial(_latest, count=last))
    traces, seen = list[Trace](), set[str]()
    for session_id in session_ids:
        try:
            trace = await read(partial(_trace, session_id=session_id, seen=seen))
        except NotFound:
            continue
        if events := trace.messages.keys() | trace.calls.keys():
            traces.append(trace)
            seen |= events
    try:
        alike, fault = await _alike(core.models, traces, least_sessions), None
    except (ModelError, TimeoutError) as error:
        alike, fault = [], str(error) or f"It took over {EMBEDDING_SECONDS} seconds."
    found = await asyncio.to_thread(procedures.suggestions, traces, alike, least_sessions)
    return Suggestions(data=found, sessions_read=len(traces), embedding_fault=fault)


def _latest(tx: Tx, count: int) -> list[str]:
    """Oldest first. A deployment's runs repeat each other by design, so its latest stands for them all."""
    latest: dict[str, str] = {}
    for session in sessions.page(tx, Listing(count, include_archived=True), sessions.Filter()).items:
        if not is_dreamer(session.setup.agent):
            latest.setdefault(session.setup.deployment_id or session.id, session.id)
    return list(reversed(latest.values()))


def _trace(tx: Tx, session_id: str, seen: set[str]) -> Trace:
    """A fork has the events of its source under the same ids, and those count once."""
    trace = Trace(session_id)
    for _, event in islice(Past(tx, session_id).events(types_of(UserMessage, OutcomeDefined, Use)), MOST_EVENTS):
        if event.id in seen:
            continue
        if isinstance(event, UserMessage):
            trace.messages[event.id] = text_of(content_of(event.content))[:_LONGEST_MESSAGE]
        elif isinstance(event, OutcomeDefined):
            trace.messages[event.id] = event.description[:_LONGEST_MESSAGE]
        elif isinstance(event, Use) and event.evaluated_permission != "deny":
            trace.calls[event.id] = commands.described(event)[:1000], commands.actions(event)
    return trace


async def _alike(models: Models, traces: list[Trace], least_sessions: int) -> list[Group]:
    if not models.roles.embedding or not (messages := procedures.messages(traces)[-MOST_EMBEDDED:]):
        return []
    texts, vectors = [each.lines[0].text for each in messages], []
    async with asyncio.timeout(EMBEDDING_SECONDS):
        for start in range(0, len(texts), TEXTS_IN_A_REQUEST):
            vectors += await models.embed(texts[start : start + TEXTS_IN_A_REQUEST])
    return await asyncio.to_thread(likeness.groups, messages, vectors, least_sessions)

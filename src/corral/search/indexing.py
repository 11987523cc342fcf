"""Brings a session's index up to date with its log. Only a search does this, so a step and a fork pay nothing."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from corral.context.units import text_of
from corral.domain.events import Event
from corral.domain.events.context import Lifted, Pinned
from corral.domain.messages import Media
from corral.search.contents import CONVERSATION, contents, is_echo, types_of
from corral.search.terms import terms_of
from corral.store import Store, Tx, log, passages, sessions
from corral.store.log import Entry
from corral.store.passages import Index, Passage

PASSAGE_CHARACTERS = 1000
OVERLAP = 200
EVENTS_IN_A_READ = 200
PASSAGES_IN_A_WRITE = 64

_TYPES = CONVERSATION | types_of(Lifted)
_BREAKS = re.compile(r"\s"), re.compile(r"\W")
_REACH_FOR_A_BREAK = 80


async def caught_up(store: Store, workspace_id: str, session_id: str, upto: int) -> Index:
    """Each batch commits by itself, so work that is interrupted is kept, and other writes go in between."""
    read, write = partial(store.read, workspace_id), partial(store.write, workspace_id)
    index = await read(partial(passages.index_of, session_id=session_id))
    while index is None or index.through_seq < upto:
        if index is None:
            index = await write(partial(opened, session_id=session_id, name=session_id))
            continue
        entries, through = await read(partial(_unread, index=index, upto=upto))
        batches = _batches(index, entries, through)
        while index and (batch := await asyncio.to_thread(next, batches, None)):
            index = await write(partial(passages.extend, before=index, after=batch[0], added=batch[1]))
    return index


def pieces(text: str) -> Iterator[tuple[int, str]]:
    """Each with its start. They overlap, so that a phrase is whole in one, and end between words where they can."""
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS + _REACH_FOR_A_BREAK:
        end = _next_break(text, start + PASSAGE_CHARACTERS)
        yield start, text[start:end]
        start = _next_break(text, end - OVERLAP - _REACH_FOR_A_BREAK)
    yield start, text[start:]


def _next_break(text: str, position: int) -> int:
    found = (pattern.search(text, position, position + _REACH_FOR_A_BREAK) for pattern in _BREAKS)
    return next((match.start() for match in found if match), position)


def opened(tx: Tx, session_id: str, name: str) -> Index:
    """The session's index of that name, which is made on first need."""
    sessions.lock(tx, session_id)
    passages.create(tx, name)
    index = passages.index_of(tx, name)
    assert index
    return index


def _unread(tx: Tx, index: Index, upto: int) -> tuple[list[Entry], int]:
    """The next events to index, and the sequence number that they bring the index to."""
    entries = log.among(tx, index.session_id, range(index.through_seq + 1, upto + 1), _TYPES, EVENTS_IN_A_READ)
    through = entries[-1].seq if len(entries) == EVENTS_IN_A_READ else upto
    return [entry for entry in entries if not is_echo(tx, index.session_id, entry)], through


def _batches(index: Index, entries: Sequence[Entry], through: int) -> Iterator[tuple[Index, list[Passage]]]:
    """Passages, each lot with the progress that writing it makes."""
    batch: list[Passage] = []
    for entry in entries:
        event = entry.event()
        origin = entry.seq, entry.id, entry.thread_id, event.refers_to, entry.type
        done = index.into_next if entry.seq == index.through_seq + 1 else 0
        for start, piece in pieces(_searchable(event)):
            if start < done or not piece.strip():
                continue
            if len(batch) == PASSAGES_IN_A_WRITE:
                yield replace(index, through_seq=entry.seq - 1, into_next=start), batch
                batch = []
            batch.append(Passage(*origin, start, piece, terms_of(piece)))
        if ended := _ended_by(event):
            index = replace(index, retired_pins=[*index.retired_pins, (entry.seq, ended)])
    yield replace(index, through_seq=through, into_next=0), batch


def _searchable(event: Event) -> str:
    if event.type not in CONVERSATION:
        return ""
    content = contents(event)
    titles = [part.title for part in content if isinstance(part, Media) and part.title]
    return "\n".join([text_of(content), *titles]).replace("\0", " ")  # PostgreSQL stores no NUL.


def _ended_by(event: Event) -> str | None:
    if isinstance(event, Lifted):
        return event.event_id
    return event.supersedes if isinstance(event, Pinned) else None

"""Reads an event back from the log, with those that belong to it and those around it."""

from collections.abc import Iterator, Sequence
from itertools import islice

from corral.context.units import Content, abridged, text_of
from corral.domain.errors import Invalid
from corral.domain.events import Event
from corral.domain.events.calls import Result, Use
from corral.domain.events.context import Appended, Pinned
from corral.domain.events.model import AgentMessage, RequestStart
from corral.domain.messages import Text
from corral.features.context_tools.pages import Section
from corral.features.context_tools.reach import Source
from corral.search.contents import CONVERSATION, contents, is_echo, types_of
from corral.store import Tx, log, sessions, threads
from corral.store.lineage import stretches
from corral.store.log import Entry

_STEP = types_of(AgentMessage, Use, Result)
_EVENTS_IN_A_READ = 20
_CALL_TOKENS = 30


class Reader:
    def __init__(self, tx: Tx, source: Source) -> None:
        session = sessions.get(tx, source.session_id)
        self._tx, self._source, self._last_seq = tx, source, session.last_seq
        self._rewinds = threads.get(tx, session.id, session.primary_thread_id).rewinds

    def around(self, event_id: str, before: int, after: int) -> list[Section] | None:
        """None if this log has no such event."""
        if (target := self._find(event_id)) is None:
            return None
        group = self._group(target)
        if not (visible := [entry for entry in group if not self._is_hidden(entry)]):
            raise Invalid(f"The user took {event_id} out of view, so it cannot be recalled.")
        history = self._history_with(target.seq)
        earlier = [range(part.start, min(part.stop, target.seq)) for part in reversed(history)]
        later = [range(max(part.start, group[-1].seq + 1), part.stop) for part in history]
        entries = [
            *reversed([*islice(self._neighbours(target, earlier, backwards=True), before)]),
            *visible,
            *islice(self._neighbours(target, later), after),
        ]
        return [self._section(entry, {entry.id for entry in entries}) for entry in entries]

    def _find(self, event_id: str) -> Entry | None:
        return log.find(self._tx, self._source.session_id, event_id)

    def _group(self, target: Entry) -> list[Entry]:
        """A call comes with its result, and the start of a request stands for its step."""
        event = target.event()
        if not isinstance(event, Use | RequestStart):
            return [target]
        rest = range(target.seq + 1, self._last_seq + 1)
        if following := next(self._walk(target, rest, types_of(RequestStart)), None):
            rest = range(rest.start, following.seq)
        if isinstance(event, RequestStart):
            return [*self._walk(target, rest, _STEP)] or [target]
        results = self._walk(target, rest, types_of(Result))
        return [target, *islice((entry for entry in results if entry.event().refers_to == target.id), 1)]

    def _history_with(self, seq: int) -> list[range]:
        """What is in effect. For an event that a rewind undid, what was in effect until then."""
        ends = [self._last_seq, *(at - 1 for at, _ in reversed(self._rewinds))]
        histories = (stretches(self._rewinds, end) for end in ends)
        return next(history for history in histories if any(seq in part for part in history))

    def _neighbours(self, target: Entry, parts: Sequence[range], *, backwards: bool = False) -> Iterator[Entry]:
        for part in parts:
            for entry in self._walk(target, part, CONVERSATION, backwards=backwards):
                left_out = self._is_old_pin(entry) or is_echo(self._tx, self._source.session_id, entry)
                if not left_out and not self._is_hidden(entry):
                    yield entry

    def _walk(self, target: Entry, seqs: range, types: frozenset[str], *, backwards: bool = False) -> Iterator[Entry]:
        tx, session_id, thread_id = self._tx, self._source.session_id, target.thread_id
        while found := log.among(tx, session_id, seqs, types, _EVENTS_IN_A_READ, last=backwards, thread_id=thread_id):
            yield from reversed(found) if backwards else found
            seqs = range(seqs.start, found[0].seq) if backwards else range(found[-1].seq + 1, seqs.stop)

    def _is_hidden(self, entry: Entry) -> bool:
        """So is the result of a hidden call, and whatever quotes a hidden event."""
        if not (hidden := self._source.hidden):
            return False
        event = entry.event()
        quotes = isinstance(event, Appended) or is_echo(self._tx, self._source.session_id, entry)
        return entry.id in hidden or event.refers_to in hidden or (quotes and any(id in entry.body for id in hidden))

    def _is_old_pin(self, entry: Entry) -> bool:
        return entry.type in types_of(Pinned) and entry.id not in self._source.pins

    def _section(self, entry: Entry, shown: set[str]) -> Section:
        event, heading = entry.event(), [f"{entry.id} {entry.type}"]
        if isinstance(event, Result) and event.is_error:
            heading.append("an error")
        if not any(entry.seq in part for part in stretches(self._rewinds, self._last_seq)):
            heading.append("undone by a rewind")
        elif self._is_old_pin(entry):
            heading.append("no longer pinned")
        if event.refers_to and event.refers_to not in shown and (call := self._find(event.refers_to)):
            summary = abridged(" ".join(text_of(contents(call.event())).split()), _CALL_TOKENS)
            heading.append(f"for {call.id} ({summary})")
        elif event.refers_to:
            heading.append(f"for {event.refers_to}")
        return Section(", ".join(heading), _or_empty(event))


def _or_empty(event: Event) -> Content:
    content = contents(event)
    return content if any(part != Text("") for part in content) else (Text("(empty)"),)

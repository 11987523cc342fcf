"""A brain without a model: it projects as the real one does, and meets each need on the spot."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from corral.context import Transcript, View, budget, handoff, project, summaries, tokens
from corral.context.needs import Cut, Halt, Log, Search
from corral.context.policies import Policy
from corral.domain.events import Event
from corral.domain.events.calls import Use
from corral.domain.events.model import AgentMessage
from corral.domain.json import dumps
from corral.domain.messages import Tokens
from corral.replay.meter import Meter
from corral.replay.notes import list_names
from corral.replay.sight import Sight

Find = Callable[[Sequence[Event], Search], Sequence[tuple[str, str]]]
"""Searches a log, which only grows from one call to the next. It gives event ids with passages, best first."""
Summarise = Callable[[str, int], str]
"""Writes notes on a record, within a number of tokens."""


class Player:
    def __init__(self, policy: Policy | None, find: Find, summarise: Summarise = list_names) -> None:
        self._policy, self._find, self._summarise = policy, find, summarise
        self.log: list[Event] = []
        self.transcript, self.sight, self.meter = Transcript(), Sight(), Meter()

    def add(self, *events: Event) -> None:
        for event in events:
            self.log.append(event)
            self.transcript.feed(event)

    def request(self) -> bool:
        """Brings the next request into sight and bills its input. False if it could not have been sent."""
        while not isinstance(need := project(self.transcript, self._policy), View | Halt):
            self.meet(need)
        assert self.transcript.setup
        if isinstance(need, Halt) or self.transcript.tokens > budget.hard_limit(self.transcript.setup.profile):
            self.meter.refused += 1
            return False
        before, cached = self.sight.tokens, self.sight.look(need)
        self.meter.resets += cached < before
        self.meter.requests.append(Tokens(input=self.sight.tokens - cached, cache_read=cached))
        return True

    def bill_reply(self, reply: Sequence[Event]) -> None:
        said = [block.text for event in reply if isinstance(event, AgentMessage) for block in event.content]
        called = [event.input for event in reply if isinstance(event, Use)]
        output = len(dumps([said, called])) // tokens.BYTES_PER_TOKEN
        self.meter.requests[-1] = replace(self.meter.requests[-1], output=output)

    def meet(self, need: Log | Cut | Search) -> None:
        if isinstance(need, Log):
            self.add(*need.events)
        elif isinstance(need, Search):
            self.add(need.answer(self._find(self.log, need)))
        else:
            summary = handoff.Summary(self._notes(need) if need.summarise else None)
            self.add(*handoff.compaction(self.transcript, need, summary))

    def _notes(self, cut: Cut) -> str | None:
        """The calls that the thread's own model would get as the summary role. None of their input is cached."""
        assert self.transcript.setup
        profile, notes = self.transcript.setup.profile, None
        room, size = summaries.sizes(profile, int(cut.room * handoff.SUMMARY_SHARE))
        for record in summaries.chunks(cut.units, self.transcript.window.hidden_ids, size):
            asked = tokens.of_text(summaries.SYSTEM + summaries.prompt(record, notes, cut.instructions, room))
            notes = self._summarise(f"{notes}\n{record}" if notes else record, room)
            self.meter.summaries.append(Tokens(input=asked, output=tokens.of_text(notes)))
        return notes

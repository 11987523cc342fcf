"""What a session has settled, in the form that it last had."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from corral.context.units import content_of, text_of
from corral.domain.events import Event
from corral.domain.events.context import Pinned, StateUpdated
from corral.domain.events.inputs import Confirmation, UserMessage
from corral.domain.goal import GoalState
from corral.features.learning import phrasing, wording
from corral.features.learning.phrasing import Phrase
from corral.operations.past import Past
from corral.search.contents import types_of

Source = Literal["pin", "goal_state", "message"]

MOST_SENTENCES, MOST_DECIDING = 1000, 5000
_RECENT = 12


@dataclass(frozen=True, slots=True, eq=False)
class Statement:
    phrase: Phrase
    event_id: str
    source: Source
    withdrawn: bool = False
    """The log itself says that it no longer holds."""


@dataclass(slots=True)
class Settlement:
    said: list[Statement] = field(default_factory=list)
    """All that nothing later has overruled, whether it decides anything or not."""
    overruled: list[Phrase] = field(default_factory=list)

    @property
    def standing(self) -> list[Statement]:
        return [each for each in self.said if not each.withdrawn]

    @property
    def holding(self) -> list[Statement]:
        """The decisions among them."""
        return [each for each in self.said if each.phrase.decides and not each.withdrawn]

    @property
    def stale(self) -> list[Phrase]:
        """The earlier forms, but for those that the session came back to."""
        gone = [*self.overruled, *(each.phrase for each in self.said if each.withdrawn)]
        holding = self.holding
        return [old for old in gone if not any(phrasing.repeats(each.phrase, old) for each in holding)]

    def add(self, new: Statement) -> None:
        if not new.phrase.decides:
            self.said.append(new)
            return
        # What the user pinned gives way only to the user.
        open_to_it = [old for old in self.said if old.source != "pin" or new.source != "goal_state"]
        earlier = [old for old in open_to_it if old.event_id != new.event_id or new.phrase.changes_mind]
        beaten = [old for old in earlier if phrasing.overrules(new.phrase, old.phrase)]
        if not beaten and new.phrase.changes_mind and (meant := _meant_by(new.phrase, earlier)):
            beaten = [meant]
        if beaten:
            new = replace(new, phrase=new.phrase.completing(beaten[-1].phrase))
        echoed = [old for old in open_to_it if phrasing.repeats(new.phrase, old.phrase)]
        if new.withdrawn:  # It takes its echoes with it, but overrules nothing that was meant to last.
            beaten, echoed = ([old for old in olds if old.source == "message"] for olds in (beaten, echoed))
        self.overruled += [old.phrase for old in beaten]
        self.said = [old for old in self.said if old not in beaten and old not in echoed]
        if not any(phrasing.repeats(old.phrase, new.phrase) for old in self.holding if old.source == "pin"):
            self.said.append(new)


@dataclass(frozen=True, slots=True)
class Record:
    """The events in which something can be decided."""

    events: list[Event]
    withdrawn: frozenset[str]

    @classmethod
    def of(cls, past: Past) -> "Record":
        events = [event for _, event in past.everything(types_of(UserMessage, Confirmation, Pinned, StateUpdated))]
        return cls(events, frozenset(event.id for event in events if not past.holds(event)))


def settle(record: Record) -> Settlement:
    """Each statement is compared with all before it, so of the sentences that decide nothing only the latest count."""
    statements = list(_statements(record.events, record.withdrawn))
    settlement = Settlement()
    for left, statement in zip(range(len(statements), 0, -1), statements, strict=True):
        if statement.source != "message" or left <= (MOST_DECIDING if statement.phrase.decides else MOST_SENTENCES):
            settlement.add(statement)
    return settlement


def _statements(events: list[Event], withdrawn: frozenset[str]) -> Iterator[Statement]:
    final = next((event.state for event in reversed(events) if isinstance(event, StateUpdated)), GoalState())
    settled, saved = _settled(final), set[str]()
    for event in events:
        if isinstance(event, Pinned):
            yield Statement(phrasing.as_written(event.text), event.id, "pin", event.id in withdrawn)
        elif isinstance(event, StateUpdated):
            retired = [each.text for each in event.state.decisions if each.status == "superseded"]
            now = [*retired, *_settled(event.state)]
            for text in now:
                if text not in saved and text.strip():
                    yield Statement(phrasing.as_written(text), event.id, "goal_state", text not in settled)
            saved = set(now)
        else:
            yield from (Statement(each, event.id, "message", event.id in withdrawn) for each in phrases(event))


def _settled(state: GoalState) -> list[str]:
    return [*(each.text for each in state.decisions if each.status == "settled"), *state.constraints]


def phrases(event: Event) -> Iterator[Phrase]:
    """A change of mind can be a sentence of its own, as in "Scratch that. Use B."."""
    text = text_of(content_of(event.content)) if isinstance(event, UserMessage) else getattr(event, "deny_message", "")
    pending = Phrase("")
    for sentence in wording.sentences(text or ""):
        if len(sentence) <= phrasing.LONGEST_SENTENCE:
            phrase = phrasing.read(sentence, after_change_of_mind=pending.changes_mind)
            phrase = replace(phrase, rejected=phrase.rejected | pending.rejected)
            pending = Phrase("") if phrase.words else phrase
            if phrase.words:
                yield phrase


def _meant_by(correction: Phrase, earlier: list[Statement]) -> Statement | None:
    """What a correction is about when it does not say: the most alike of what came before, or the latest choice."""
    newest_first = earlier[::-1]

    def likeness(old: Statement) -> float:
        return max(wording.share(correction.words, old.phrase.words), wording.share(old.phrase.words, correction.words))

    if newest_first and likeness(best := max(newest_first, key=likeness)) >= 0.5:
        return best
    is_number = any(word[0].isdigit() for word in correction.words)
    choices = [old for old in newest_first[:_RECENT] if old.phrase.value]
    if correction.is_bare:
        return next((old for old in choices if any(w[0].isdigit() for w in old.phrase.value) == is_number), None)
    return next((old for old in choices[:1] if correction.value and not old.phrase.topic), None)

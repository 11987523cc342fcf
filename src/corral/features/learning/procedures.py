"""The procedures that recur among sessions: in what users ask for, in what agents do, or in both."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from corral.domain.wire import Wire
from corral.features.learning import wording
from corral.features.learning.commands import Action, is_everyday
from corral.features.learning.recurrence import Corpus, Group, Line, Stretch, habit, stretches

WORDS_IN_A_STRETCH, ACTIONS_IN_A_STRETCH = 70, 30
WORDS_ALONE, ACTIONS_ALONE = 4, 3
"""What one kind of evidence needs by itself. Less will do where the other kind points to the same sessions."""

_LONGEST_QUOTE = 600
_NEXT_STEP = re.compile(
    r"[,;:.]\s|\n|->|→|[\uff0c\uff1b、。]|\b(?:and|then|after|afterwards|before|finally)\b", re.IGNORECASE
)
_RULE = re.compile(r"\b(?:always|never|whenever|every time|each time|make sure|remember to|be sure)\b", re.IGNORECASE)
_OF_ANY_TASK = wording.words("""
    add change check code create error explain file find fix function go help issue look module new number problem
    project read repo repository run see session show step task tell test update work write
""")


@dataclass(slots=True)
class Trace:
    """What a session was asked and what it did, by event id."""

    session_id: str
    messages: dict[str, str] = field(default_factory=dict)
    calls: dict[str, tuple[str, list[Action]]] = field(default_factory=dict)


class Quote(Wire):
    event_id: str
    type: Literal["instruction", "command"]
    text: str


class Evidence(Wire):
    session_id: str
    events: list[Quote]


class Suggestion(Wire):
    type: Literal["skill_suggestion"] = "skill_suggestion"
    instruction: str | None
    """The most typical wording."""
    steps: list[str]
    """The actions that most of the sessions took, in their usual order."""
    evidence: list[Evidence]
    """The most typical session comes first."""


def messages(traces: Sequence[Trace]) -> list[Stretch]:
    """What is worth embedding. Sentences that most sessions have would make all messages alike."""
    split = [(t.session_id, id, wording.sentences(text)) for t in traces for id, text in t.messages.items()]
    spread = Counter(sentence for _, sentence in {(session, each) for session, _, said in split for each in said})
    found = []
    for session, event_id, said in split:
        text = " ".join(each for each in said if spread[each] < habit(len(traces)))[:_LONGEST_QUOTE]
        if len(wording.words(text) - _OF_ANY_TASK) >= WORDS_ALONE:
            found.append(Stretch(session, [Line(event_id, text, ())], frozenset()))
    return found


def suggestions(traces: Sequence[Trace], alike: Sequence[Group], least_sessions: int) -> list[Suggestion]:
    """`alike` are the groups that an embedding model found, if there is one."""
    said = [each for trace in traces for each in stretches(trace.session_id, _said(trace), WORDS_IN_A_STRETCH)]
    done = [each for session, lines in _done(traces) for each in stretches(session, lines, ACTIONS_IN_A_STRETCH)]
    telling = [replace(each, items=frozenset(item for item in each.items if not is_everyday(item))) for each in done]
    worded = Corpus(said, len(traces), least_sessions=least_sessions).groups(WORDS_ALONE - 1)
    asked = _with_meanings(worded, [each for each in alike if len(each.members) < habit(len(traces))])
    found = []
    for group in Corpus(telling, len(traces), least_sessions=least_sessions).groups(ACTIONS_ALONE - 1):
        steps, taken = _in_order(group)
        words = next((each for each in asked if _overlap(each.members, taken)), None)
        if len(taken) >= least_sessions and (words or len(steps) >= ACTIONS_ALONE) and _is_a_procedure(group, words):
            asked = [each for each in asked if not (words and _overlap(each.members, taken))]
            found.append(_suggestion(words, steps, taken))
    found += [_suggestion(group, [], {}) for group in asked if _stands_alone(group)]
    return sorted(found, key=lambda each: -len(each.evidence))


def _said(trace: Trace) -> list[Line]:
    return [
        Line(event_id, sentence, tuple(word for word in wording.words(sentence) - _OF_ANY_TASK if not word.isdigit()))
        for event_id, text in trace.messages.items()
        for sentence in wording.sentences(text)
    ]


def _done(traces: Sequence[Trace]) -> Iterator[tuple[str, list[Line]]]:
    """A program's first argument is a subcommand if nearly every one that it gets is used by several sessions."""
    seen = Counter(each for trace in traces for each in {a for _, actions in trace.calls.values() for a in actions})
    recurs: dict[str, list[bool]] = defaultdict(list)
    for action, sessions in seen.items():
        recurs[action.name] += [bool(action.verb) and sessions > 2] * sessions

    def name(action: Action) -> str:
        return f"{action.name} {action.verb}" if action.verb and fmean(recurs[action.name]) > 0.8 else action.name

    for trace in traces:
        calls = trace.calls.items()
        yield trace.session_id, [Line(id, text, tuple(map(name, actions))) for id, (text, actions) in calls if actions]


def _with_meanings(worded: list[Group], alike: Sequence[Group]) -> list[Group]:
    for group in alike:
        shared = [len(each.members.keys() & group.members.keys()) for each in worded]
        place = next((n for n, count in enumerate(shared) if 2 * count > len(group.members)), None)
        if place is None:
            worded = [*worded, group]
        elif worded[place].items:
            worded[place] = Group(worded[place].items, {**group.members, **worded[place].members})
    return worded


def _overlap(one: Mapping[str, object], other: Mapping[str, object]) -> bool:
    return 2 * len(one.keys() & other.keys()) > len(one.keys() | other.keys())


def _in_order(group: Group) -> tuple[list[str], dict[str, list[Line]]]:
    """The usual order of the steps, and the calls of each session that kept to it."""
    places: dict[str, list[float]] = defaultdict(list)
    sequences = {session: _sequence(each, group.items) for session, each in group.members.items()}
    for sequence in sequences.values():
        for place, item in enumerate(sequence):
            places[item].append(place / len(sequence))
    usual = sorted((item for item in places if 2 * len(places[item]) > len(sequences)), key=lambda i: fmean(places[i]))
    taken = {}
    for session, sequence in sequences.items():
        if _longest_rise([usual.index(item) for item in sequence if item in usual]) >= max(2, 0.6 * len(usual)):
            first = {item: line for line in reversed(group.members[session].lines) for item in line.items}
            taken[session] = list(dict.fromkeys(first[item] for item in sequence if item in usual))
    return usual, taken


def _sequence(stretch: Stretch, own: frozenset[str]) -> list[str]:
    """The group's own actions, with the everyday ones that are among them or right beside them."""
    items = [item for line in stretch.lines for item in line.items]
    places = [place for place, item in enumerate(items) if item in own]
    near = items[max(0, places[0] - 1) : places[-1] + 2]
    return list(dict.fromkeys(item for item in near if item in own or is_everyday(item)))


def _longest_rise(numbers: Sequence[int]) -> int:
    ends: list[int] = []
    for number in numbers:
        place = bisect_left(ends, number)
        ends[place : place + 1] = [number]
    return len(ends)


def _is_a_procedure(actions: Group, words: Group | None) -> bool:
    """Two files that are edited together only show what the sessions worked on."""
    return words is not None or not all(item.startswith("change ") for item in actions.items)


def _stands_alone(group: Group) -> bool:
    """Words in common may be only a topic. An instruction has several steps, or is a rule."""
    texts = ["\n".join(line.text for line in _relevant(group, each)) for each in group.members.values()]
    instructs = [len(_NEXT_STEP.findall(text)) >= 2 or bool(_RULE.search(text)) for text in texts]
    return (not group.items or len(group.items) >= WORDS_ALONE) and fmean(instructs) > 0.6


def _relevant(group: Group, stretch: Stretch) -> Sequence[Line]:
    places = [place for place, line in enumerate(stretch.lines) if group.items.intersection(line.items)]
    return stretch.lines[places[0] : places[-1] + 1] if places else stretch.lines


def _suggestion(words: Group | None, steps: list[str], taken: Mapping[str, Sequence[Line]]) -> Suggestion:
    quotes: dict[str, list[Quote]] = defaultdict(list)
    typical: Counter[str] = Counter()
    words = words or Group(frozenset(), {})
    for session, stretch in words.members.items():
        by_event: dict[str, list[str]] = defaultdict(list)
        for line in _relevant(words, stretch):
            by_event[line.event_id].append(line.text)
        for event_id, texts in by_event.items():
            quotes[session].append(Quote(event_id=event_id, type="instruction", text=" ".join(texts)[:_LONGEST_QUOTE]))
        typical[session] += len(words.items & stretch.items)
    for session, lines in taken.items():
        quotes[session] += [Quote(event_id=n.event_id, type="command", text=n.text[:_LONGEST_QUOTE]) for n in lines]
        typical[session] += len(lines)
    evidence = [Evidence(session_id=session, events=quotes[session]) for session, _ in typical.most_common()]
    wordings = (" ".join(q.text for q in each.events if q.type == "instruction") for each in evidence)
    return Suggestion(instruction=next(filter(None, wordings), None), steps=steps, evidence=evidence)

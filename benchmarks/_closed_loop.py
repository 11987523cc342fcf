"""A generated task with planted facts and later corrections, and a scripted agent that reads only its projection.

A fact is a line `NAME = VALUE`, somewhere in the result of reading conf/NAME.conf. What happens at each step depends
on the seed alone. Only the steps that the agent spends on getting a fact back depend on the policy.
"""

import random
import re
from collections import Counter

from benchmarks._events import configured, step, told
from corral.context import tokens
from corral.context.units import content_of, text_of
from corral.domain.events.context import Pinned
from corral.replay.notes import cited_lines

_FACT = re.compile(r"\b((?:setting|rule)_\d{4}) = (v_[0-9a-f]{8})")
_WORDS = "account batch cache client config event index ledger order parser queue record route schema token worker"

# Out of 100 steps. The rest read source files or run commands, whose results hold no fact.
_ODDS = {"plant": 15, "change": 2, "question": 8, "demand": 8, "rule": 1, "new_rule": 1, "pin_over": 1, "correct": 1}
_RECENT_FACTS = 10


def keep_every_fact(record, room):
    """The best that a summary model could do here: the last value of each fact in its record, and nothing else."""
    notes = {}
    for event_id, line in cited_lines(record):
        for name, value in _FACT.findall(line):
            notes.pop(name, None)
            notes[name] = f"{name} = {value} [{event_id}]"
    kept = []
    for note in reversed(notes.values()):
        if (room := room - tokens.of_text(note) - 1) >= 0:
            kept.append(note)
    return "\n".join(reversed(kept))


def read_value(texts, name):
    """The agent believes a pin, and otherwise the last statement in its view."""
    stated = [(text.startswith("<pinned>"), found) for text in texts if name in text for found in _FACT.findall(text)]
    stated = [(pinned, value) for pinned, (about, value) in stated if about == name]
    return sorted(stated, key=lambda each: each[0])[-1][1] if stated else None


def read_pointer(texts, name):
    """The last event id that the view ties to the fact's file: in a stub, in a list of files or in a search hit."""
    path = rf"conf/{name}\.conf"
    ways = rf"{path}\n\[[^\n]*recall (sevt_\w+)\]|{path} [^\n]*?\[(sevt_\w+)\]|\[(sevt_\w+)\] read\nfile_path: {path}"
    found = re.findall(ways, "\n".join(texts))
    return "".join(found[-1]) if found else None


class Task:
    def __init__(self, player, policy, budget, seed):
        self.player, self.counts, self._random = player, Counter(), random.Random(seed)
        self._lines = [self._line() for _ in range(3000)]
        self._truth, self._files, self._read_in, self._recallable = {}, {}, {}, {}
        self._pins, self._binding = {}, {}
        player.add(configured("You maintain a service.", policy, budget), told("Audit the service, file by file."))

    def run(self, steps):
        kinds, odds = [*_ODDS, "work"], [*_ODDS.values(), 100 - sum(_ODDS.values())]
        self._rule()
        self._plant()
        for _ in range(steps - 2):
            getattr(self, "_" + self._random.choices(kinds, odds)[0])()
        return self.counts

    def _work(self):
        subject = f"{self._random.choice(_WORDS.split())}_{self._random.randrange(40)}"
        if self._random.random() < 0.5:
            self._do("read", {"file_path": f"src/{subject}.py"}, self._output())
        else:
            self._do(
                "bash", {"command": f"pytest tests/test_{subject}.py"}, self._output(), self._random.random() < 0.1
            )

    def _plant(self, name=None):
        name = name or f"setting_{len(self._truth):04}"
        self._files[name] = self._output(self._state(name))
        self._read_in[name] = self._do("read", {"file_path": f"conf/{name}.conf"}, self._files[name])

    def _change(self):
        """A file has changed, and is read again. Nobody points that out."""
        self._plant(self._uncorrected())

    def _rule(self, name=None):
        name = name or f"rule_{len(self._truth):04}"
        self._pin(name, self._pins.get(name))

    def _new_rule(self):
        self._rule(self._random.choice(list(self._pins)))

    def _pin_over(self):
        if name := self._uncorrected():
            self._pin(name, self._read_in[name])
        else:
            self._work()

    def _pin(self, name, supersedes):
        pin = Pinned(text=f"From now on, {self._state(name)}.", supersedes=supersedes)
        self._pins[name], self._binding[name] = pin.id, f"<pinned>\n{pin.text}\n</pinned>"
        self.player.add(pin)
        self._work()

    def _correct(self):
        """A correction in an ordinary message."""
        if name := self._uncorrected():
            self._binding[name] = f"That file is wrong: {self._state(name)}."
            self.player.add(told(self._binding[name]))
        self._work()

    def _question(self):
        name = self._wanted()
        self.player.add(told(f"Apply {name} now."))
        self._answer(name)

    def _demand(self):
        """The need for a fact comes from a result, and not from the user."""
        name = self._wanted()
        self._do("bash", {"command": "make check"}, self._output(f"missing: {name}"))
        self._answer(name)

    def _answer(self, name):
        sight = self.player.sight
        self._request()
        how = "in view"
        if not (value := read_value(sight.texts, name)):
            if pointer := read_pointer(sight.texts, name):
                how = "recalled"
                self._reply("recall", {"event_id": pointer}, self._recallable.get(pointer, "That holds no fact."))
                self._request()
            if not read_value(sight.texts, name):
                how = "read again"
                self._reply("read", {"file_path": f"conf/{name}.conf"}, self._files[name])
                self._request()
            value = read_value(sight.texts, name)
        self.counts["needed"] += 1
        self.counts[how if value == self._truth[name] else "stale"] += 1
        self._reply("bash", {"command": f"apply '{name} = {value}'"}, "applied")

    def _do(self, *call):
        self._request()
        return self._reply(*call)

    def _request(self):
        assert self.player.request(), "the budget is too small for this task"
        self.counts["binding"] += len(self._binding)
        self.counts["binding kept"] += len(set(self._binding.values()).intersection(self.player.sight.texts))

    def _reply(self, *call):
        events = step("That is as I expected, so I will go on to the next part of the audit and look at it.", *call)
        self.player.bill_reply(events)
        self.player.add(*events)
        result = events[-1]
        self._recallable[result.id] = self._recallable[result.refers_to] = text_of(content_of(result.content))
        return result.id

    def _wanted(self):
        """Half of the needs are for a recent fact, and half for any."""
        names = list(self._truth)
        return self._random.choice(names[-_RECENT_FACTS:] if self._random.random() < 0.5 else names)

    def _uncorrected(self):
        names = [name for name in self._files if name not in self._binding]
        return self._random.choice(names) if names else None

    def _state(self, name):
        self._truth[name] = f"v_{self._random.getrandbits(32):08x}"
        return f"{name} = {self._truth[name]}"

    def _output(self, *planted):
        lines = self._random.choices(self._lines, k=self._random.randint(20, 140))
        at = self._random.randrange(len(lines))
        return "\n".join([*lines[:at], *planted, *lines[at:]])

    def _line(self):
        a, b, c, d, e = self._random.choices(_WORDS.split(), k=5)
        return f"    {a}_{b} = load_{c}({d}, {e}, {self._random.randrange(10_000)})"

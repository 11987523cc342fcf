"""Reads an English sentence for what it decides, what it takes back and what it is about. No model is needed."""

import re
from dataclasses import dataclass
from functools import cached_property

from corral.features.learning import wording

LONGEST_SENTENCE = 400


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.VERBOSE)


_OPENER = _pattern(r"""
    ^(?: (?:ok(?:ay)?|hmm+|oh|well|so|and|but|also|great|good|thanks|yes|note|please|from\ now\ on|going\ forward)\b
       | (?:decision|decided|rule|remember)(?=:) )
    [\s,:;.!\u2013\u2014-]*""")
_CHANGE_OF_MIND = _pattern(r"""
    ^(?: actually | (?:no|wait|no\ wait)(?=\s*[^\w\s]) | nope | sorry | oops | correction
       | update(?=:) | instead(?!\ of)
       | (?:scratch|strike|forget|ignore|cancel|change)\ (?:that|what\ I\ said)(?=\s*(?:[^\w\s]|$)) | never\ ?mind
       | on\ (?:second\ thoughts?|reflection)
       | (?:one\ more|another|last|final)\ (?:change|correction|decision|answer|word)
       | change\ of\ (?:plans?|mind|heart) | new\ (?:plan|decision) | final(?:ly)?(?=:) | my\ (?:mistake|bad)
       | (?:I|we)(?:'ve|\ have)?\ changed\ (?:my|our)\ minds? | I\ was\ wrong | that(?:'s|\ is|\ was)\ wrong )
    (?:\ again)?\b[\s,:;.!\u2013\u2014-]*""")
_END = r"(?=\s*(?:[,;:!]|\.(?:\s|$)|$)|\ (?:for|because|since|when|in|as)\ )"
_REJECTION = _pattern(rf"""
      [\s,]*\b(?:instead\ of|rather\ than|in\ place\ of)\ (?P<a>.+?){_END}
    | (?:,|\ and|\ [\u2013\u2014-])\ (?:not|no\ longer)\ (?P<b>.+?){_END}
    | \s*\((?:not|was|previously|formerly|replaces|replacing|supersedes|instead\ of|changed\ from)\b(?P<c>[^)]*)\)
    | ^(?:forget(?:\ about)?|drop|scrap|not|stop\ using|do(?:n't|\ not)\ use)\ (?P<d>[^,;:]+?)\s*[,;:\u2013\u2014]\s*
      (?=(?:use|go|switch|we|let's|make)\b)
    | ^(?:we(?:'re|\ are)?\ )?no\ longer\ (?:use|using)\ (?P<g>[^,;:.]+)[,;:.]?
    | (?<=switch)\ from\ (?P<e>.+?)(?=\ to\ )
    | (?<=^replace\ )(?P<f>.+?)\ (?=with\ )""")
_AFTERTHOUGHT = _pattern(r",?\ (?:instead|after\ all|from\ now\ on|going\ forward)(?=[\s,.;!]|$)")
_CHOOSING = _pattern(r"""
    ^(?:(?:let's|lets|let\ us|we(?:'ll|\ will|\ should|'re\ going\ to|\ decided\ to)?|I\ want\ to|you\ should)\ )?
    (?:just\ )?(?:use|go\ with|(?:go|switch|move)\ back\ to|switch\ to|stick\ (?:with|to)|replace\ with)\ """)
_BINDING = _pattern(r"""
      \b(?:always|never|must|from\ now\ on|going\ forward|decided|decision|convention)\b
    | ^(?:do\ not|don't|prefer|avoid|only\ use|we\ (?:use|keep|store|will|don't|do\ not)|we'll|rule:|remember)(?:\b|\ )
""")
_NUMBER = re.compile(r"(?<![\w./])\d+(?:[.:]\d+)*")
_UNIT = re.compile(r" ?[^\W\d]+")
_CHOICE = _pattern(r"^use\ (?P<value>.+?)(?P<topic>\ (?:for|as|in|to)\ .+?)?[.!]?$")
_SETTING = _pattern(r"""
    ^(?P<topic>(?:set|change)\ .+?\ to\ |(?:the|our)\ .+?\ (?:is|are|will\ be|should\ be)\ |[\w ]{1,30}[:=]\ )
    (?P<value>\S+?(?:\ \S+?){0,2}?)[.!]?$""")
_BARE_VALUE = _pattern(r"^(?:use|make\ (?:it|that)|(?:set|change)\ it\ to|it(?:'s|\ is|\ should\ be))\ (.+?)[.!]?$")
_EMPTY_VERBS = wording.words("set change switch keep decide decision choose prefer")


@dataclass(frozen=True)
class Phrase:
    text: str
    """Without its history: "Actually, use B instead of A" is "Use B"."""
    rejected: frozenset[str] = frozenset()
    changes_mind: bool = False
    decides: bool = False

    @cached_property
    def words(self) -> frozenset[str]:
        return wording.words(self.text) - _EMPTY_VERBS

    @cached_property
    def topic(self) -> frozenset[str]:
        """What the choice is for, as in "use B for the queue" or "the port is 80". Empty if it does not say."""
        if (match := self._slots) and match["topic"]:
            return wording.words(match["topic"]) - _EMPTY_VERBS
        return frozenset(word for word in self.words if not word[0].isdigit() and _NUMBER.search(self.text))

    @property
    def value(self) -> frozenset[str]:
        """What was chosen, where the sentence has a form that tells."""
        return self.words - self.topic if self._slots or self.topic else frozenset()

    @cached_property
    def is_negative(self) -> bool:
        return bool(re.search(r"\b(?:never|not|no|avoid)\b|n't\b", self.text, re.IGNORECASE))

    @property
    def is_bare(self) -> bool:
        """It gives a value, and leaves to an earlier sentence what that is for."""
        return (
            bool(_BARE_VALUE.match(self.text)) and len(self.words) <= 3 and not (self._slots and self._slots["topic"])
        )

    def completing(self, earlier: "Phrase") -> "Phrase":
        """After "the port is 80", "make it 81" is "the port is 81"."""
        bare, numbers = _BARE_VALUE.match(self.text), list(_NUMBER.finditer(earlier.text))
        if not bare or not self.is_bare:
            return self
        if earlier._slots:
            start, end = earlier._slots.span("value")
            if bare[1].isdigit() and len(numbers) == 1:  # The unit stays.
                start, end = numbers[0].span()
        elif len(numbers) == 1 and bare[1][0].isdigit():
            start, end = numbers[0].span()
            if bare[1][-1].isalpha() and (old_unit := _UNIT.match(earlier.text, end)):  # It brings a unit of its own.
                end = old_unit.end()
        else:
            return self
        return Phrase(earlier.text[:start] + bare[1] + earlier.text[end:], self.rejected, True, True)

    @cached_property
    def _slots(self) -> re.Match[str] | None:
        return _CHOICE.match(self.text) or _SETTING.match(self.text)


def read(sentence: str, *, after_change_of_mind: bool = False) -> Phrase:
    text, changes_mind = sentence.replace("\u2019", "'").strip(), after_change_of_mind
    binding = bool(_BINDING.search(text))
    while opener := _CHANGE_OF_MIND.match(text) or _OPENER.match(text):
        text, changes_mind = text[opener.end() :], changes_mind or opener.re is _CHANGE_OF_MIND
    if text.endswith("?"):
        return Phrase(text)
    changes_mind |= bool(re.search(r"\b(?:instead(?! of)|after all)\b|^(?:let's )?switch\b", text, re.IGNORECASE))
    rejected = wording.words(" ".join(part for match in _REJECTION.finditer(text) for part in match.groups() if part))
    text = _AFTERTHOUGHT.sub("", _REJECTION.sub("", text)).lstrip(" ,")
    text, chooses = _CHOOSING.subn("Use ", text)
    first = text.split(" ", 1)[0]
    if text != sentence.strip() and first.isalpha() and first.islower():
        text = text[0].upper() + text[1:]
    decides = binding or changes_mind or bool(chooses or rejected or _BINDING.search(text))
    return Phrase(text, rejected - wording.words(text), changes_mind or bool(rejected and not text), decides)


def as_written(text: str) -> Phrase:
    """A pin or a saved decision is binding whatever its form, and keeps its words unless they tell of a change."""
    if "\n" in text.strip() or len(text) > LONGEST_SENTENCE or not (phrase := read(text)).words:
        return Phrase(text.strip(), decides=True)
    kept = phrase.text if phrase.changes_mind or phrase.rejected else text.strip()
    return Phrase(kept, phrase.rejected, phrase.changes_mind, True)


def repeats(later: Phrase, earlier: Phrase) -> bool:
    """The later one says all that the earlier did."""
    same_sense = later.is_negative == earlier.is_negative
    return same_sense and wording.share(earlier.words, later.words) == 1 and 3 * len(earlier.words) >= len(later.words)


def overrules(later: Phrase, earlier: Phrase) -> bool:
    """Whether the two cannot both hold, going by their words alone."""
    if not earlier.words or repeats(later, earlier):
        return False
    if later.words == earlier.words:  # One says to, and the other not to.
        return True
    apart = bool(later.topic and earlier.topic and not later.topic & earlier.topic)
    if wording.share(later.rejected, earlier.words) > 0.5 and not earlier.is_negative and not apart:
        return True
    return bool(later.topic) and later.topic == earlier.topic

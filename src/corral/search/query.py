"""What a query asks for. It has no syntax, so any text is one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from corral.domain import json
from corral.search.terms import UNSPACED_RUN, terms_of

LONGEST_QUERY = 8000
LONGEST_LITERAL = 1000
LONGEST_PHRASE = 24
MOST_PHRASES = 200

Phrase = tuple[str, ...]

_QUOTED = re.compile(r'"([^"]+)"|`([^`]+)`')
_FILLER = frozenset(
    terms_of(
        "a about an and are as at be been but by can could did do does for from had has have he how i if in is it its "
        "me my of on or our s she should so t than that the their them then there these they this to us was we were "
        "what when where which who why will with would you your"
    )
)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    phrases: list[Phrase]
    """A passage needs only one of these. An identifier, a path or a quotation is a phrase, and so is each word."""
    literal: re.Pattern[str] | None
    """The whole query as it was typed, but for case and spacing."""

    @classmethod
    def of(cls, text: str) -> Self:
        text = json.clean(text[:LONGEST_QUERY]).replace("\0", " ").strip()
        runs = [tuple(terms_of(run))[:LONGEST_PHRASE] for run in _runs(text)]
        words = [(term,) for term in terms_of(UNSPACED_RUN.sub(" ", text))]
        telling = [word for word in words if word[0] not in _FILLER] or words
        # Half of the room is kept for single words, which find what is put differently.
        several = [*dict.fromkeys(run for run in runs if len(run) > 1)][: MOST_PHRASES // 2]
        characters = [tuple(terms_of(run)) for run in UNSPACED_RUN.findall(text) if len(run) == 1]
        phrases = [phrase for phrase in dict.fromkeys([*several, *telling, *characters]) if phrase]
        return cls(text, phrases[:MOST_PHRASES], _literal(text))


def _runs(text: str) -> Iterator[str]:
    yield text
    yield from (quoted[1] or quoted[2] for quoted in _QUOTED.finditer(text))
    yield from (chunk for chunk in text.split() if not re.fullmatch(r"[A-Za-z]+'[a-z]{1,2}\W*", chunk))
    for run in UNSPACED_RUN.findall(text):
        yield from map("".join, pairwise(run))


def _literal(text: str) -> re.Pattern[str] | None:
    bare = text[1:-1].strip() if _QUOTED.fullmatch(text) else text
    if not bare or len(bare) > LONGEST_LITERAL:
        return None
    start, end = (edge.isascii() and edge.isalnum() for edge in (bare[0], bare[-1]))
    spaced = r"\s+".join(map(re.escape, bare.split()))
    return re.compile("(?<![a-z0-9])" * start + spaced + "(?![a-z0-9])" * end, re.IGNORECASE)

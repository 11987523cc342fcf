"""What people write, cut into sentences and reduced to the words that carry their meaning."""

import re

from corral.search.terms import terms_of

_LONGEST_TEXT = 20_000
_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_ITEM = r"[ \t]*(?:[-*+•]|\d{1,2}[.)])[ \t]+"
_WRAP = re.compile(r"(?<=[\w,])[ \t]*\r?\n[ \t]*(?=[a-z])")
_BREAK = re.compile(rf"(?:^|\n){_ITEM}|\n|(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\s\d\.)\s+|(?<=[。\uff01\uff1f])")

_FILLERS = frozenset(
    terms_of("""
    a about above actually after afterwards again all already also always am an and another any anything are as at
    be because been before being below between both but by can cannot could d did do does doing don done down during
    each either else etc ever every everything finally first for from get got had has have he her here him his
    how i if in instead into is it its just last let like ll m make may me might more most much must my need never next
    no nor not nothing now of off ok okay on once one only onto or other our out over own please put rather re really
    right s same second shall she should so some something still such sure t take than thank that the their them then
    there these they thing third this those through time to too try under until up us use usual ve very via want was
    way we well were what when whenever where whether which while who why will with within without would yes yet you
    your
    """)
)


def sentences(text: str) -> list[str]:
    """An item of a list is one too. Code blocks are left out: what is pasted there is data."""
    prose = _WRAP.sub(" ", _CODE_BLOCK.sub("", text[:_LONGEST_TEXT]))
    return [sentence for piece in _BREAK.split(prose) if (sentence := " ".join(piece.split()))]


def words(text: str) -> frozenset[str]:
    return frozenset(terms_of(text)) - _FILLERS


def share(part: frozenset[str], whole: frozenset[str]) -> float:
    """How much of the first is in the second."""
    return len(part & whole) / len(part) if part else 0

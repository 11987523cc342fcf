"""From text to terms: words without case, accents or English endings."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from Stemmer import Stemmer

LONGEST_TERM = 64

# Thai to Myanmar, Khmer, kana and Han put no spaces between words. Each character is a term, and so is each emoji.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff"
    "\U0001f300-\U0001faff\U00020000-\U000323af"
)
_ACCENTS = "\u0300-\u036f"
_WORD = re.compile(rf"(?:[^\W_{_UNSPACED}]++[{_ACCENTS}]*+)++|[{_UNSPACED}]")
_DROPPED = re.compile(rf"[^\w{_UNSPACED}]|_")
_stem = Stemmer("english", 0).stemWord

UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")


def terms_of(text: str) -> list[str]:
    return [term for word in _WORD.findall(text) if (term := _term(word[:LONGEST_TERM]))]


def placed_terms(text: str) -> Iterator[tuple[int, str]]:
    return ((word.start(), term) for word in _WORD.finditer(text) if (term := _term(word[0][:LONGEST_TERM])))


@lru_cache(maxsize=20_000)
def _term(word: str) -> str:
    if not word.isascii():
        word = _DROPPED.sub("", unicodedata.normalize("NFKD", word))[:LONGEST_TERM]
    word = word.casefold()
    return str(_stem(word)) if word.isascii() and word.isalpha() else word

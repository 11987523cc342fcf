"""Paths and identifiers: the words that an agent cannot guess, and so has to have in view."""

import re
from collections.abc import Iterator

EVENT_ID_PREFIX = "sevt_"

_RUN = re.compile(r"[\w./-]{4,}")
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w{3,}")
_NOT_A_PLAIN_WORD = re.compile(r"[_\d]|[a-z][A-Z]")
_FILE_NAME = re.compile(r"[\w-]{2,}\.[a-z]{1,4}")


def names_in(text: str) -> list[str]:
    """Each once, in order. Event ids are among them."""
    return list(dict.fromkeys(name for run in dict.fromkeys(_RUN.findall(text)) for name in _names(run)))


def _names(run: str) -> Iterator[str]:
    # A path goes by its last two parts, so that it is the same name from any directory.
    parts = [part for part in run.rstrip(".").split("/") if part.strip(".")]
    if len(parts) > 1:
        yield "/".join(parts[-2:])
    if parts and _FILE_NAME.fullmatch(parts[-1]):
        yield parts.pop()
    yield from filter(_NOT_A_PLAIN_WORD.search, _IDENTIFIER.findall(" ".join(parts)))


def strings_in(value: object) -> Iterator[str]:
    """The values in a call's input, without the keys and escapes that JSON would add."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)

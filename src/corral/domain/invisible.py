"""Characters that a reader cannot see, and that a program still acts on."""

import re

_UNUSUAL = re.compile(r"[^\t\n -~]")
_BLANK = re.compile(r"[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0e\uffa0\U000e0100-\U000e01ef]")
"""Unicode calls these printable, and they draw nothing."""


def revealed(text: str) -> str:
    """Spells out what is invisible or reorders a line, for a person who has to judge exactly what would run."""
    return _UNUSUAL.sub(lambda match: _spelled(match[0]), text)


def _spelled(character: str) -> str:
    shows = character.isprintable() and not _BLANK.match(character)
    return character if shows else character.encode("unicode_escape").decode()

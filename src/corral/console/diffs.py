"""Differences between texts, as numbered lines."""

import difflib
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import Literal, NamedTuple

MOST_LINES = 1500
"""Comparing is quadratic at worst. Longer texts are shown as wholly replaced."""

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class Line(NamedTuple):
    kind: Literal["same", "added", "removed", "gap"]
    old: int | None
    new: int | None
    text: str


def of_patch(patch: str) -> list[Line]:
    """It may start with the two lines that name the file."""
    return list(_numbered(dropwhile(lambda line: not _HUNK.match(line), patch.removesuffix("\n").split("\n"))))


def between(old: str, new: str) -> list[Line]:
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    if max(len(before), len(after)) > MOST_LINES and old != new:
        return list(_numbered([*(f"-{line}" for line in before), *(f"+{line}" for line in after)]))
    return list(_numbered(list(difflib.unified_diff(before, after, lineterm=""))[2:]))


def _numbered(lines: Iterable[str]) -> Iterator[Line]:
    old = new = 1
    for line in lines:
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            if max(old, new) > 1:
                yield Line("gap", None, None, "")
        elif line.startswith("+"):
            yield Line("added", None, new, line[1:])
            new += 1
        elif line.startswith("-"):
            yield Line("removed", old, None, line[1:])
            old += 1
        elif line.startswith(" "):
            yield Line("same", old, new, line[1:])
            old, new = old + 1, new + 1

"""Paths in the workspace, as an order names them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathspec import PathSpec

MOST_WILDCARDS = 6
"""Each one multiplies the time that a failing match can take."""


def checked(pattern: str) -> str:
    pattern = re.sub(r"^(!?)(/workspace/|(\./)+)", r"\1", pattern.strip())
    path = pattern.removeprefix("!")
    if not path or path.startswith("/") or ".." in path.split("/") or not path.isprintable():
        raise ValueError("must be a path inside the workspace, such as src/tax.py")
    if re.search(r"\\(?![*?\[\]])", path):
        raise ValueError("must have / between its folders, not \\")
    if re.search(r"\{.*,.*\}", path):
        raise ValueError("cannot have {a,b}: give each as a pattern of its own")
    if len(re.findall(r"\*+", path)) > MOST_WILDCARDS:
        raise ValueError(f"may have at most {MOST_WILDCARDS} wildcards")
    try:
        compiled([pattern])
    except (ValueError, re.error):
        raise ValueError("is not a pattern that .gitignore could hold") from None
    return pattern


def compiled(patterns: Sequence[str]) -> "PathSpec[Any]":
    """As in .gitignore, but a plain name means the one at the top: `package.json` is not every dependency's too."""
    from pathspec import PathSpec

    anchored = (each if re.search(r"[*?\[]", each) else re.sub("^!?", r"\g<0>/", each) for each in patterns)
    return PathSpec.from_lines("gitignore", ("**" if each == "/." else each for each in anchored))

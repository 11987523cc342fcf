"""Text from models, tools and files, made safe for a terminal."""

import re

# Whole escape sequences go first, so that they leave no litter. Safety rests on the last line alone.
_CONTROL = re.compile(
    r"""
      \x1b\[ [0-?]* [ -/]* [@-~]
    | \x1b[\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)
    | \x1b [()] [0-~]
    | [\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]
    """,
    re.VERBOSE,
)


def plain(text: str) -> str:
    """Drops whatever could move the cursor, restyle the terminal or reorder a line. Tabs and newlines stay."""
    return _CONTROL.sub("", text)


def escaped(text: str) -> str:
    """Spells out what `plain` drops and no more, so that a patch with a no-break space in it still applies."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def short_id(whole: str) -> str:
    """Enough of an id to type, without the prefix of its kind."""
    return whole.partition("_")[2][:8]

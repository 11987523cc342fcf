"""Finding the block of YAML with which a Markdown file may start."""

import re

from corral.domain.errors import Invalid

_OPENING = re.compile(r"\s*---[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)


def split(text: str) -> tuple[str, str]:
    """The block, which is empty if there is none, and the body. The block's lines keep their numbers in the file."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if not (opening := _OPENING.match(text)):
        return "", text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Invalid("the front matter has no closing `---` line")
    return "\n" * opening[0].count("\n") + text[opening.end() : closing.start()], text[closing.end() :].strip()

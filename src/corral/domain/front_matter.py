"""Finding the block of YAML with which a Markdown file may start."""

import re
from collections.abc import Collection

from corral.domain.errors import Invalid

_OPENING = re.compile(r"\s*---[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)


def split(text: str) -> tuple[str, str]:
    """The block, which is empty if there is none, and the body. The block's lines keep their numbers in the file."""
    text = _plain(text)
    if not (opening := _OPENING.match(text)):
        return "", text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Invalid("the front matter has no closing `---` line")
    return "\n" * opening[0].count("\n") + text[opening.end() : closing.start()], text[closing.end() :].strip()


def refuse_a_stray_block(text: str, keys: Collection[str]) -> None:
    """For a text in which `split` found none. Under a title or in a fence, a block would pass for mere words."""
    text, key = _plain(text), rf"(?:{'|'.join(keys)}):"
    after_dashes, at_the_top = rf"^[ \t]*---[ \t]*\n(?:\s*\n)?[ \t]*{key}", rf"\A(?:\s*```\w*\n)?{key}"
    if stray := re.search(f"{after_dashes}|{at_the_top}", text, re.MULTILINE):
        line = text.count("\n", 0, stray.start()) + 1
        raise Invalid(f"line {line}: front matter has to open the file, between two `---` lines")


def _plain(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))

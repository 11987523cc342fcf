"""Untrusted text as HTML. Nothing in the result runs, and nothing in it makes the browser fetch."""

import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

LONGEST_MARKDOWN = 50_000
"""Longer text is shown as it is, which takes no time."""

_FOLLOWABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_OUTWARD = Markup(' rel="noopener noreferrer nofollow" target="_blank"')


class _Inert(RendererHTML):
    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return _anchor(str(tokens[idx].attrGet("href")))

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """An image's address can carry what the model has read to whoever serves it, so it is only a link."""
        anchor, words = _anchor(str(tokens[idx].attrGet("src"))), escape(tokens[idx].content or "untitled")
        return f'<span class="unloaded">{anchor}Image: {words}</a></span>'

    def th_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """The content security policy allows no style attribute."""
        alignment = str(tokens[idx].attrGet("style") or "").removeprefix("text-align:")
        return f'<{tokens[idx].tag} class="{escape(alignment)}">'

    td_open = th_open


def _anchor(address: str) -> str:
    """A path in the sandbox would be taken for one of our own pages."""
    link = Markup(' href="{}"').format(address) + _OUTWARD if _FOLLOWABLE.match(address) else ""
    return f'<a{link} title="{escape(address[:300])}">'


_markdown = MarkdownIt("js-default", {"html": False, "breaks": True, "maxNesting": 20}, renderer_cls=_Inert)


def markdown(text: str) -> Markup:
    if len(text) > LONGEST_MARKDOWN:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(_markdown.render(text))


def printed(text: str) -> str:
    """A command's output, without what only a terminal understands."""
    return _CONTROLS.sub("", _COLOURS.sub("", text))


def excerpt(text: str, query: str) -> Markup:
    """The part of a passage around what was searched for, with that marked."""
    wanted = [query, *sorted(query.split()[:20], key=len, reverse=True)]
    pattern = re.compile(f"({'|'.join(map(re.escape, wanted))})", re.IGNORECASE)
    start = max(0, found.start() - 80) if (found := pattern.search(text)) else 0
    pieces = pattern.split("…" * bool(start) + text[start : start + 320])
    return Markup().join(Markup("<mark>{}</mark>").format(each) if at % 2 else each for at, each in enumerate(pieces))

"""A model's Markdown, as lines for a terminal."""

from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions
from rich.syntax import Syntax
from rich.text import Text

from corral.cli.text import plain

# Rich shows nothing for HTML, which would lose the `<T>` of a `List<T>`.
_PARSER = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])
_THEME = "ansi_dark"  # The terminal's own colours, which suit its background.


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Syntax]:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=_THEME, word_wrap=True)


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {"fence": _Code, "code_block": _Code, "heading_open": _Heading}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # A link shows where it leads.
        self.parsed = _PARSER.parse(text)
        for token in self.parsed:
            for child in token.children or ():
                child.content = plain(child.content)  # An entity such as &#13; has only now become a character.
                child.type = "hardbreak" if child.type == "softbreak" else child.type


def lines(console: Console, text: str) -> list[Text]:
    drawn = [
        Text.assemble(*((plain(segment.text), segment.style or "") for segment in line))
        for line in console.render_lines(_Markdown(plain(text)), pad=False)
    ]
    for line in drawn:
        line.rstrip()
    filled = [index for index, line in enumerate(drawn) if line]
    return drawn[filled[0] : filled[-1] + 1] if filled else []


def settled(text: str) -> int:
    """How much of a text that is still being written is whole blocks, whose look nothing that follows can change."""
    whole_lines = text.split("\n")[:-1]
    starts = [token.map[0] for token in _PARSER.parse("\n".join(whole_lines)) if token.map and not token.level]
    return sum(len(line) + 1 for line in whole_lines[: starts[-1]]) if starts else 0

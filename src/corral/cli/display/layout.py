"""Fitting text to a terminal or a pipe: wrapped prose, columns and tables."""

from collections.abc import Container, Iterable, Sequence
from typing import TypeAlias

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from corral.cli import output
from corral.cli.text import one_line, plain
from corral.domain.json import JsonObject

Rows: TypeAlias = Iterable[Sequence[Text | str]]

_WIDTH_OF_A_PIPE = 200
_LONGEST_CELL = 1024


def open_console(*, stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.file.isatty():
        console.width = _WIDTH_OF_A_PIPE
    return console


def wrapped(console: Console, text: str, *, indent: int = 0) -> list[str]:
    """On a terminal, prose breaks between words. Code, and all that goes to a pipe, keeps its lines for copying."""
    lines, fenced = [], False
    for line in plain(text).split("\n"):
        fenced ^= line.lstrip().startswith("```")
        if fenced or not console.file.isatty():
            lines.append(line)
        else:
            parts = Text(line).wrap(console, max(console.width - indent, 20))
            lines += [part.plain.rstrip() for part in parts]
    return lines


def columns(rows: Sequence[Sequence[Text]], *, right: Container[int] = ()) -> list[Text]:
    """A narrow terminal can cut the end of each line, and never an id or a name, as a table that shrinks would."""
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        for index, cell in enumerate(row):
            if index in right:
                cell.align("right", widths[index])
            elif index < len(row) - 1:
                cell.align("left", widths[index])
    return [Text("  ").join(row) for row in rows]


def print_table(headings: Sequence[str], rows: Rows, *, right: Container[int] = (), whole: bool = False) -> None:
    """A terminal cuts off the lines that are too wide for it, unless they are wanted `whole`. A pipe gets all."""
    console = open_console(stderr=False)
    cells = [[Text(one_line(cell, _LONGEST_CELL)) if isinstance(cell, str) else cell for cell in row] for row in rows]
    for line in columns([[Text(heading, "dim") for heading in headings], *cells], right=right):
        if console.file.isatty() and not whole:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line, soft_wrap=True)


def print_list(
    found: Sequence[JsonObject],
    headings: Sequence[str],
    rows: Rows,
    *,
    if_none: str,
    as_json: bool,
    whole: bool = False,
) -> None:
    if as_json:
        output.print_json(found)
    elif found:
        print_table(headings, rows, whole=whole)
    else:
        output.note(if_none)

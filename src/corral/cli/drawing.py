"""How a transcript's entries look. Text is only ever appended to a `Text`, so none of it is read as markup."""

import json
from collections.abc import Container, Sequence
from typing import assert_never

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from corral.cli import units
from corral.cli.text import one_line, plain, revealed
from corral.cli.transcript import Call, Entry, Notice, Prompt, Remark

# The argument that says most about a call, in order of preference.
_SUBJECTS = ("command", "pattern", "file_path", "url", "query", "event_id")
_WIDTH_OF_A_PIPE = 200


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
        for index, cell in enumerate(row[:-1]):
            cell.align("right" if index in right else "left", widths[index])
    return [Text("  ").join(row) for row in rows]


class Printer:
    """Prints entries, with at most `lines` lines of each command and result. With None, it leaves nothing out."""

    def __init__(
        self, console: Console, *, lines: int | None, numbered: bool = False, undone: Container[int] = ()
    ) -> None:
        self._console = console
        self._undone = undone
        self._lines = lines
        self._margin = 5 if numbered else 0
        self._step = 0

    def print(self, entry: Entry) -> None:
        step = self._step if isinstance(entry, Notice) else entry.step
        label = f"{step:>3}" if self._margin and step != self._step else ""
        self._step = step
        lines, undone = [], step in self._undone and not isinstance(entry, Notice)
        for line in self._draw(entry):
            margin = (f"{label:>3}↩" if undone else label).ljust(self._margin)
            lines.append(Text(margin + line.plain, "dim") if undone else Text.assemble((margin, "dim"), line))
            label = ""
        self._console.print(Text("\n").join([*lines, Text()]), soft_wrap=True)

    def _draw(self, entry: Entry) -> list[Text]:
        match entry:
            case Prompt():
                lines = self._wrapped("\n".join(self._excerpt(entry.text)), indent=2)
                return [Text(f"> {line}", "bold") for line in lines]
            case Remark():
                return [Text(line) for line in self._wrapped(entry.text.strip())]
            case Notice():
                mark, colour = ("•", "cyan") if entry.routine else ("!", "red" if entry.failed else "yellow")
                return [Text(f"{mark} {line}", colour) for line in self._wrapped(entry.text, indent=2)]
            case Call():
                return self._draw_call(entry)
            case _:
                assert_never(entry)

    def _draw_call(self, call: Call) -> list[Text]:
        if call.output is None:
            mark, after = ("○", "yellow"), "needs approval" if call.needs_approval else "no result yet"
        else:
            mark, after = ("✗", "red") if call.failed else ("✓", "green"), units.duration(call.seconds)
        command = _arguments(call) if self._lines is None else subject(call)
        first, *rest = self._excerpt(command) or [""]
        head = self._fitted(Text.assemble(mark, " ", (one_line(call.name, 64), "bold"), " ", first), len(after) + 2)
        lines = [head.append(f"  {after}", "dim")]
        lines += [self._fitted(Text(f"    {line}")) for line in rest]
        for line in self._excerpt(call.output or ""):
            lines.append(self._fitted(Text.assemble(("  │ ", "red" if call.failed else "dim"), (line, "dim"))))
        return lines

    def _wrapped(self, text: str, indent: int = 0) -> list[str]:
        return wrapped(self._console, text, indent=self._margin + indent)

    def _excerpt(self, text: str) -> list[str]:
        # A progress bar redraws its line, and only its last state is of interest.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")] if self._lines else [text]
        lines = plain("\n".join(lines)).strip("\n").rstrip().splitlines()
        if self._lines is None or len(lines) <= self._lines + 1:
            return lines
        half = self._lines // 2
        return [*lines[:half], f"… {len(lines) - 2 * half:,} more lines", *lines[-half:]]

    def _fitted(self, line: Text, reserved: int = 0) -> Text:
        if self._lines is not None:
            line.expand_tabs(4)
            line.truncate(max(self._console.width - self._margin - reserved, 20), overflow="ellipsis")
        return line


def subject(call: Call) -> str:
    if name := next((name for name in _SUBJECTS if isinstance(call.input.get(name), str)), None):
        return str(call.input[name])
    return json.dumps(call.input, ensure_ascii=False) if call.input else ""


def question(call: Call) -> Text:
    """All of a call that waits for approval, with nothing cut or hidden."""
    text = Text.assemble(("? ", "bold yellow"), (revealed(call.name), "bold"), " needs approval  ", (call.id, "dim"))
    for line in revealed(_arguments(call)).split("\n"):
        text.append("\n  │ ", "yellow").append(line)
    return text


def _arguments(call: Call) -> str:
    if len(call.input) == 1 and call.input.keys() <= set(_SUBJECTS):
        return subject(call)
    return "\n".join(f"{name}: {_value(value)}" for name, value in call.input.items())


def _value(value: object) -> str:
    return value.replace("\n", "\n  ") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

"""How a transcript's entries look."""

import json
from collections.abc import Container
from datetime import UTC, datetime
from typing import assert_never

from rich.console import Console
from rich.text import Text

from corral.cli import units
from corral.cli.display import layout
from corral.cli.display.edits import Edit
from corral.cli.reading.entries import Call, Entry, Exchange, Notice, Prompt, Remark
from corral.cli.reading.transcript import Transcript
from corral.cli.text import one_line, plain
from corral.domain.invisible import revealed

# The argument that says most about a call, in order of preference.
_SUBJECTS = ("command", "pattern", "file_path", "url", "query", "event_id")
_MOST_UNDER_WAY = 5
_LINES_OF_AN_EDIT = 24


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
        for line in self.draw(entry):
            margin = (f"{label:>3}↩" if undone else label).ljust(self._margin)
            lines.append(Text(margin + line.plain, "dim") if undone else Text.assemble((margin, "dim"), line))
            label = ""
        self._console.print(Text("\n").join([*lines, Text()]), soft_wrap=True)

    def draw(self, entry: Entry) -> list[Text]:
        match entry:
            case Prompt():
                lines = self._wrapped("\n".join(self._excerpt(entry.text)), indent=2)
                return [Text(f"> {line}", "bold") for line in lines]
            case Remark():
                return [Text(line) for line in self._wrapped(entry.text.strip())]
            case Notice():
                mark, colour = ("•", "cyan") if entry.routine else ("!", "red" if entry.failed else "yellow")
                return [Text(f"{mark} {line}", colour) for line in self._wrapped(entry.text, indent=2)]
            case Exchange():
                head = Text.assemble(
                    ("├─▶ " if entry.sent else "├─◀ ", "magenta"), (one_line(entry.thread, 80), "bold")
                )
                lines = self._excerpt("\n".join(self._wrapped(entry.text, indent=4)))
                return [head, *(Text.assemble(("│   ", "magenta"), (line, "dim")) for line in lines)]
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
        first, *rest = self._excerpt(command.replace("\r", "")) or [""]
        head = self._fitted(Text.assemble(mark, " ", _caller(call), " ", first), len(after) + 2)
        lines = [head.append(f"  {after}", "dim")]
        lines += [self._fitted(Text(f"    {line}")) for line in rest]
        if self._lines and not call.failed and (edit := Edit.made_by(call)):
            changed = edit.lines(plain)
            if (hidden := len(changed) - _LINES_OF_AN_EDIT) > 1:
                changed[-hidden:] = [Text(f"… {hidden:,} more lines", "dim")]
            return [*lines, *(self._fitted(Text.assemble(("  │ ", "dim"), line)) for line in changed)]
        for line in self._excerpt(call.output or ""):
            lines.append(self._fitted(Text.assemble(("  │ ", "red" if call.failed else "dim"), (line, "dim"))))
        return lines

    def _wrapped(self, text: str, indent: int = 0) -> list[str]:
        return layout.wrapped(self._console, text, indent=self._margin + indent)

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


def under_way(transcript: Transcript, width: int) -> list[Text]:
    """A line for each open call, and for each child at work."""
    now, lines = datetime.now(UTC), []

    def since(start: datetime) -> str:
        return units.duration(max((now - start).total_seconds(), 0))

    for call in list(transcript.open_calls.values())[:_MOST_UNDER_WAY]:
        name, state = _caller(call), since(call.started_at) if call.dispatched else "waiting"
        about = one_line(subject(call)[:1000], max(width - len(name) - 14, 10))
        lines.append(Text.assemble(("○ ", "cyan"), name, f" {about}", (f"  {state}", "dim")))
    at_work = list(transcript.children_at_work.items())
    for child, start in at_work[:_MOST_UNDER_WAY]:
        branch, label = "└─ " if child == at_work[-1][0] else "├─ ", one_line(transcript.children[child], 80)
        lines.append(Text.assemble((branch, "magenta"), (label, "bold"), (f"  {since(start)}", "dim")))
    if more := at_work[_MOST_UNDER_WAY:]:
        lines.append(Text.assemble(("└─ ", "magenta"), (f"and {len(more)} more", "dim")))
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def question(call: Call) -> Text:
    """All of a call that waits for approval, with nothing cut or hidden."""
    asker = f" for {one_line(call.thread, 80)}" if call.thread else ""
    name = revealed(call.name), "bold"
    text = Text.assemble(("? ", "bold yellow"), name, f" needs approval{asker}  ", (call.id, "dim"))
    edit = Edit.made_by(call)
    arguments = _arguments(call, but=edit.arguments if edit else ())
    for line in [*map(Text, revealed(arguments).split("\n")), *(edit.lines(revealed) if edit else ())]:
        text.append("\n  │ ", "yellow").append(line)
    return text


def _caller(call: Call) -> Text:
    child = f"{one_line(call.thread, 80)}: " if call.thread else ""
    return Text.assemble((child, "magenta"), (one_line(call.name, 64), "bold"))


def _arguments(call: Call, but: Container[str] = ()) -> str:
    shown = {name: value for name, value in call.input.items() if name not in but}
    if len(shown) == 1 and shown.keys() <= set(_SUBJECTS):
        return subject(call)
    return "\n".join(f"{name}: {_value(value)}" for name, value in shown.items())


def _value(value: object) -> str:
    return value.replace("\n", "\n  ") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

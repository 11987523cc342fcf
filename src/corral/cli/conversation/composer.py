"""The foot of the terminal: what is under way, the input, its menu and the status line."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from prompt_toolkit import ANSI, Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import (
    BufferControl,
    CompletionsMenu,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import Console
from rich.text import Text

_MOST_INPUT_LINES = 10
_STYLE = {
    "faint": "ansibrightblack",
    "mark": "bold ansicyan",
    "completion-menu": "bg:default default",
    "completion-menu.completion.current": "noreverse bg:default bold ansicyan",
    "completion-menu.meta.completion": "bg:default ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default default",
    "scrollbar.background": "bg:default",
}


class Listener(Protocol):
    def above_input(self, height: int) -> list[Text]: ...
    def placeholder(self) -> str: ...
    def status_line(self) -> Text: ...
    def on_typing(self, text: str) -> None: ...
    def on_enter(self, text: str) -> None: ...
    def on_escape(self) -> None: ...
    def on_ctrl_c(self) -> None: ...
    def on_ctrl_d(self) -> None: ...


class _Menu(Completer):
    """Offers the slash commands, and after one of them whatever `choices` has."""

    def __init__(self, commands: Mapping[str, str]) -> None:
        self.choices: dict[str, Mapping[str, str]] = {"": {f"/{name}": about for name, about in commands.items()}}

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        command, _, word = document.text_before_cursor.rpartition(" ")
        if document.text.startswith("/"):
            for choice, about in self.choices.get(command, {}).items():
                if choice.startswith(word):
                    yield Completion(choice, -len(word), display_meta=about)


class Composer:
    def __init__(self, listener: Listener, console: Console, commands: Mapping[str, str], history: Path) -> None:
        self._listener, self._console, self._menu = listener, console, _Menu(commands)
        history.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        history.touch(mode=0o600)
        self._buffer = Buffer(
            completer=self._menu,
            complete_while_typing=True,
            history=FileHistory(history),
            tempfile_suffix=".md",
            on_text_changed=lambda buffer: listener.on_typing(buffer.text),
        )
        self.app: Application[int] = Application(
            self._layout(), Style.from_dict(_STYLE), key_bindings=self._keys(), erase_when_done=True
        )
        self.app.ttimeoutlen, self.app.timeoutlen = 0.05, 0.3  # How long Esc waits to be the start of another key.
        if isinstance(self.app.output, Vt100_Output):
            self.app.output.enable_cpr = False  # Nothing here is placed by the cursor's row.

    @property
    def text(self) -> str:
        return self._buffer.text

    @text.setter
    def text(self, text: str) -> None:
        self._buffer.document = Document(text)

    def remember(self, text: str) -> None:
        if self._buffer.history.get_strings()[-1:] != [text]:
            self._buffer.history.append_string(text)

    def offer(self, command: str, choices: Mapping[str, str]) -> None:
        """Puts the command in the input, with a menu of what may follow it."""
        self._menu.choices[command] = choices
        self.text = f"{command} "
        self._buffer.start_completion(select_first=True)

    def print(self, lines: Sequence[Text]) -> None:
        if lines:
            self.write(self._ansi(lines) + "\n")

    def write(self, text: str) -> None:
        """`run_in_terminal` would leave raw mode for each line, and garble the keys that are pressed meanwhile."""
        self.app.renderer.erase()
        self.app.output.write_raw(text)
        self.app.output.flush()
        self.app.invalidate()

    def _ansi(self, lines: Sequence[Text]) -> str:
        with self._console.capture() as captured:
            self._console.print(Text("\n").join(lines), soft_wrap=True, end="")
        return captured.get()

    def _layout(self) -> Layout:
        def lines(source: Callable[[], list[Text]]) -> Window:
            control = FormattedTextControl(lambda: ANSI(self._ansi(source())))
            return Window(control, dont_extend_height=True, height=Dimension(min=0))

        def above() -> list[Text]:
            room = self._console.height - min(self._buffer.document.line_count, _MOST_INPUT_LINES) - 4
            return [*self._listener.above_input(max(room, 1)), rule()]

        def rule() -> Text:
            return Text("─" * self._console.width, "dim")

        search = SearchToolbar(ignore_case=True)
        hint = AfterInput(self._listener.placeholder, style="class:faint")
        control = BufferControl(
            self._buffer,
            input_processors=[ConditionalProcessor(hint, Condition(lambda: not self.text) & ~is_searching)],
            search_buffer_control=search.control,
            preview_search=True,
        )
        entry = Window(
            control,
            height=Dimension(min=1, max=_MOST_INPUT_LINES),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("class:mark", "  " if line or wraps else "> ")],
        )
        below = lines(lambda: [rule()] if has_completions() else [rule(), self._listener.status_line()])
        return Layout(HSplit([lines(above), entry, search, below, CompletionsMenu(max_height=10)]), entry)

    def _keys(self) -> KeyBindings:
        keys, buffer, listener = KeyBindings(), self._buffer, self._listener

        def bind(*sequence: str, to: Callable[[], object], when: Callable[[], bool] = lambda: True) -> None:
            def handle(_: object) -> None:
                to()

            keys.add(*sequence, filter=Condition(when) & ~is_searching)(handle)

        bind("enter", to=self._enter)
        bind("escape", "enter", to=self._new_line)
        bind("c-j", to=self._new_line)
        bind("c-g", to=buffer.open_in_editor)
        bind("c-z", to=lambda: self.app.suspend_to_background())
        bind("escape", to=listener.on_escape)
        bind("escape", to=buffer.reset, when=has_completions)
        bind("c-c", to=listener.on_ctrl_c)
        bind("<sigint>", to=listener.on_ctrl_c)
        bind("c-d", to=listener.on_ctrl_d, when=lambda: not self.text)
        return keys

    def _new_line(self) -> None:
        self._buffer.insert_text("\n")

    def _enter(self) -> None:
        if self._buffer.document.text_before_cursor.endswith("\\"):
            self._buffer.delete_before_cursor()
            self._new_line()
            return
        self._listener.on_enter(self.text)
        self._buffer.reset()

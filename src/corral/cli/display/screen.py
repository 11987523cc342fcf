"""A running turn on stderr: what is finished scrolls up, and on a terminal what is under way moves below it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from corral.cli import units
from corral.cli.display import drawing, layout
from corral.cli.reading.entries import Entry
from corral.cli.reading.transcript import Transcript
from corral.cli.text import plain
from corral.cli.watching import feed
from corral.domain.json import JsonObject


def activity_after(event: JsonObject) -> str | None:
    """What the agent is busy with from this event on, if that has changed."""
    match event["type"]:
        case "event_start":
            return "Thinking" if event["event"]["type"] == "agent.thinking" else "Writing"
        case "agent.message" | "span.model_request_end" | "span.outcome_evaluation_end" | feed.BACK:
            return "Working"
        case "session.status_running":
            return "Working"
        case "session.status_idle" if event["stop_reason"]["type"] == "requires_action":
            return "Waiting for an answer"
        case "session.status_rescheduled":
            return "Waiting to retry"
        case "span.model_request_start":
            return "Waiting for the model"
        case "span.outcome_evaluation_start":
            return "Grading"
        case feed.LOST:
            return "Reconnecting to the server"
    return None


class Screen:
    """Streamed text is erased once it is complete, and then printed where it belongs. So nothing shows twice."""

    def __init__(self, transcript: Transcript) -> None:
        self.console = layout.open_console(stderr=True)
        self.hint = "Ctrl-C to interrupt"
        self._transcript = transcript
        self._printer = drawing.Printer(self.console, lines=6)
        self._preview = ""
        self._activity = "Working"
        self._started = time.monotonic()
        self._spinner = Spinner("dots", style="cyan")
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self.console.file.isatty() and not self.console.is_dumb_terminal:
            self._live = Live(
                console=self.console,
                get_renderable=self._under_way,
                transient=True,
                refresh_per_second=12,
                redirect_stdout=False,
            )
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def print(self, *entries: Entry) -> None:
        for entry in entries:
            self._printer.print(entry)

    def preview(self, event: JsonObject) -> None:
        self._activity = activity_after(event) or self._activity
        match event["type"]:
            case "event_delta":
                self._preview += event["delta"]["content"].get("text", "")
            case "agent.message" | "span.model_request_end" | feed.BACK:
                self._preview = ""

    def _under_way(self) -> RenderableType:
        """Runs on the display's own thread, and so changes nothing."""
        calls = drawing.under_way(self._transcript, self.console.width)
        room = max(self.console.height - len(calls) - 4, 1)
        words = plain(self._preview or self._transcript.reply).strip()
        lines = [*Text(words[-room * self.console.width :]).wrap(self.console, self.console.width)][-room:]
        cost = [units.dollars(self._transcript.cost)] if self._transcript.cost else []
        facts = " · ".join([units.duration(time.monotonic() - self._started), *cost, self.hint])
        status = Text.assemble(self._activity, (f"  {facts}", "dim"), no_wrap=True, overflow="ellipsis")
        self._spinner.update(text=status)
        return Group(*([*lines, Text()] if words else []), *calls, self._spinner)

"""How a session looks in a conversation. It turns events into lines, and does no I/O."""

from collections.abc import Container, Iterable

from rich.console import Console
from rich.text import Text

from corral.cli.display import drawing, markdown
from corral.cli.display.screen import activity_after
from corral.cli.reading.entries import Entry, Notice, Prompt, Remark
from corral.cli.reading.transcript import Transcript
from corral.cli.text import plain
from corral.cli.watching import feed
from corral.domain.json import JsonObject

_MESSAGES_RECALLED = 3
_ENTRIES_RECALLED = 60
# A slash command reports these itself.
_COMMANDED = tuple(
    f"corral.{kind}" for kind in ("pinned", "lifted", "excluded", "cleared", "rewound", "compaction_requested")
)


class Scene:
    """A reply scrolls up block by block as it is written. Only its last block is drawn again and again."""

    def __init__(self, console: Console) -> None:
        self.transcript = Transcript()
        self.activity = "Working"
        self.messages: dict[int, JsonObject] = {}
        """The user's, by step."""
        self.after_command = False
        self._console = console
        self._printer = drawing.Printer(console, lines=6)
        self._printed = ""
        self._writing = ""
        self._drawn: tuple[object, list[Text]] = None, []

    def recall(self, past: Iterable[JsonObject]) -> list[Text]:
        """Takes in a whole log, and draws the end of what is still in effect."""
        entries = [entry for event in past for entry in self._add(event)] + self.transcript.release_reply()
        kept = list(_in_effect(entries, self.transcript.lineage.undone()))
        starts = [index for index, entry in enumerate(kept) if isinstance(entry, Prompt)]
        first = max(starts[-_MESSAGES_RECALLED] if starts[_MESSAGES_RECALLED:] else 0, len(kept) - _ENTRIES_RECALLED)
        earlier = [Text("… /log shows the earlier steps.", "dim"), Text()] if first else []
        return [*earlier, *self.draw(*kept[first:])]

    def hear(self, event: JsonObject) -> list[Text]:
        """The lines that this event completes."""
        self.activity = activity_after(event) or self.activity
        if event["type"] == "event_delta":
            return self._stream(event["delta"]["content"].get("text", ""))
        if event["type"] == feed.BACK:
            self._writing = ""  # The rest of the preview is lost. The message itself will come.
        entries = self._add(event)
        if self.after_command and event["type"] in _COMMANDED:
            return []
        lines = self.draw(*entries)
        if event["type"] == "span.model_request_end":  # What is left was cut off, and is not in the log.
            lines += self._paragraphs(self._writing)
            self._printed = self._writing = ""
        return lines

    def draw(self, *entries: Entry) -> list[Text]:
        lines = []
        for entry in entries:
            if isinstance(entry, Remark):
                lines += self._paragraphs(entry.text.removeprefix(self._printed))
                self._printed = self._writing = ""
            else:
                lines += [*self._printer.draw(entry), Text()]
        return lines

    def under_way(self, height: int) -> list[Text]:
        width = self._console.width
        if self._drawn[0] != (key := (self._writing, width, height)):
            self._drawn = key, self._paragraphs(_end_of(self._writing, height))
        return [*self._drawn[1], *drawing.under_way(self.transcript, width)][-height:]

    def _add(self, event: JsonObject) -> list[Entry]:
        # Only the event after a message shows whether it was a question.
        is_next = "id" in event and event["type"] != "corral.question_asked"
        entries = [*(self.transcript.release_reply() if is_next else ()), *self.transcript.add(event)]
        if event["type"] == "user.message":
            self.messages[self.transcript.step] = event
        return entries

    def _stream(self, text: str) -> list[Text]:
        self._writing += text
        if "\n" not in text or not (cut := markdown.settled(self._writing)):
            return []
        whole, self._writing = self._writing[:cut], self._writing[cut:]
        self._printed += whole
        return self._paragraphs(whole)

    def _paragraphs(self, text: str) -> list[Text]:
        return [*markdown.lines(self._console, text), Text()] if plain(text).strip() else []


def _in_effect(entries: list[Entry], undone: Container[int]) -> Iterable[Entry]:
    step = 0
    for entry in entries:
        step = step if isinstance(entry, Notice) else entry.step
        if step not in undone:
            yield entry


def _end_of(block: str, height: int) -> str:
    """Its first two lines stay, since they say what kind of block it is."""
    lines = block.split("\n")
    return "\n".join([*lines[:2], *lines[2:][-height:]])

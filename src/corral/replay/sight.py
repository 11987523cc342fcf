"""The latest request, as its model reads it and as a prompt cache bills it."""

from collections.abc import Iterator, Sequence, Set

from corral.context import View, tokens
from corral.context.units import text_of
from corral.domain.messages import Message, Text, ToolCall, ToolResult
from corral.replay.names import names_in, strings_in


class Sight:
    """Most requests only append, so it works on what is new."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        """The system prompt, then each message."""
        self._view: View | None = None
        self._sizes: list[int] = []
        self._names_by_text: list[list[str]] = []
        self._names: set[str] = set()

    @property
    def tokens(self) -> int:
        return sum(self._sizes)

    @property
    def names(self) -> Set[str]:
        for text in self.texts[len(self._names_by_text) :]:
            self._names_by_text.append(names_in(text))
            self._names.update(self._names_by_text[-1])
        return self._names

    def look(self, view: View) -> int:
        """Returns the tokens at the start of this view that the one before had too."""
        before, self._view = self._view, view
        same_head = before and (before.system, before.tools) == (view.system, view.tools)
        shared = 1 + _shared(before.messages, view.messages) if before and same_head else 0
        if shared < len(self.texts):
            del self.texts[shared:], self._sizes[shared:], self._names_by_text[shared:]
            self._names = set().union(*self._names_by_text)
        cached = self.tokens
        if not shared:
            self.texts.append(view.system)
            self._sizes.append(tokens.of_text(view.system) + sum(map(tokens.of_tool, view.tools)))
        for message in view.messages[len(self.texts) - 1 :]:
            self.texts.append("\n".join(_words(message)))
            self._sizes.append(tokens.of_messages([message]))
        return cached


def _shared(before: Sequence[Message], after: Sequence[Message]) -> int:
    if after[: len(before)] == before:
        return len(before)
    return next((index for index, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), len(after))


def _words(message: Message) -> Iterator[str]:
    for part in message.parts:
        if isinstance(part, Text):
            yield part.text
        elif isinstance(part, ToolCall):
            yield from strings_in(part.input)
        elif isinstance(part, ToolResult):
            yield text_of(part.content)

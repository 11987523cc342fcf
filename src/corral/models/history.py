"""Turns any list of messages into a conversation that every provider accepts.

The result starts and ends with the user, and the roles alternate. No text is blank. Every call has a unique id and
exactly one result, at the start of the next turn. More messages change nothing before the last turn.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from corral.domain.messages import Media, Message, Part, Text, Thinking, ToolCall, ToolResult
from corral.models.tools import alias, identifier

_LONGEST_ID = 40
_NO_OUTPUT = (Text("(no output)"),)
_NO_RESULT = (Text("No result was recorded for this call."),)
_CONTINUE = Text("Continue.")


@dataclass(slots=True)
class Turn:
    role: Literal["user", "assistant"]
    parts: list[Part]


def tidy(messages: Iterable[Message], origin: str | None) -> list[Turn]:
    """Keeps the thinking that came from `origin`, and no other."""
    conversation = _Conversation()
    for message in messages:
        if message.role == "assistant":
            conversation.add_reply(message.parts, origin)
        else:
            conversation.add_input(message)
    conversation.end_input()
    return conversation.turns


class _Conversation:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.ids: set[str] = set()
        self.open: dict[str, list[str]] = {}
        """The ids under which unanswered calls are sent, by their ids in the history."""
        self.results: list[Part] = []
        self.input: list[Part] = []

    def add_reply(self, parts: tuple[Part, ...], origin: str | None) -> None:
        kept = [
            part
            for part in parts
            if isinstance(part, ToolCall)
            or (isinstance(part, Text) and _has_words(part))
            or (isinstance(part, Thinking) and part.origin == origin)
        ]
        while kept and isinstance(kept[-1], Thinking):  # Providers refuse reasoning that leads to nothing.
            kept.pop()
        if not kept:
            return
        if self.results or self.input or self.open or not self.turns:
            self.end_input()
            self.turns.append(Turn("assistant", []))
        self.turns[-1].parts += [self._call(part) if isinstance(part, ToolCall) else part for part in kept]

    def add_input(self, message: Message) -> None:
        for part in message.parts:
            if isinstance(part, ToolResult):
                self._result(part)
            elif isinstance(part, Media):
                self.input.append(part)
            elif isinstance(part, Text) and _has_words(part):
                self.input.append(Text(f"<system>\n{part.text}\n</system>") if message.role == "system" else part)

    def end_input(self) -> None:
        if self.open:
            self.results += [ToolResult(sent, _NO_RESULT, True) for ids in self.open.values() for sent in ids]
            self.open = {}
        self.turns.append(Turn("user", self.results + self.input or [_CONTINUE]))
        self.results, self.input = [], []

    def _call(self, call: ToolCall) -> ToolCall:
        sent = identifier(call.id, _LONGEST_ID)
        while sent in self.ids:
            sent = identifier(f"{call.id}.{len(self.ids)}.{sent}", _LONGEST_ID)
        self.ids.add(sent)
        self.open.setdefault(call.id, []).append(sent)
        name = alias(call.name)
        return call if sent == call.id and name == call.name else replace(call, id=sent, name=name)

    def _result(self, result: ToolResult) -> None:
        content = tuple([part for part in result.content if isinstance(part, Media) or _has_words(part)]) or _NO_OUTPUT
        if waiting := self.open.pop(result.call_id, None):
            sent = waiting.pop(0)
            if waiting:
                self.open[result.call_id] = waiting
            unchanged = sent == result.call_id and content == result.content
            self.results.append(result if unchanged else ToolResult(sent, content, result.is_error))
        else:
            self.input += [Text(f"The result of the earlier call {result.call_id}:"), *content]


def _has_words(part: Text) -> bool:
    return bool(part.text) and not part.text.isspace()

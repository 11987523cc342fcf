"""Turns any list of messages into a conversation that every provider accepts.

The result starts and ends with the user, and the roles alternate. No text is blank. Every call has a unique id and
exactly one result, at the start of the next turn. More messages change nothing before the last reply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import is_
from typing import Literal

from orjson import Fragment

from corral.domain.json import dumps
from corral.domain.messages import Media, Message, Part, Text, Thinking, ToolCall, ToolResult
from corral.models.tools import alias, identifier

_LONGEST_ID = 40
_BYTES_PER_MESSAGE = 600
_NO_OUTPUT = (Text("(no output)"),)
_NO_RESULT = (Text("No result was recorded for this call."),)
_CONTINUE = Text("Continue.")


@dataclass(slots=True)
class Turn:
    """Its parts never change, so what it was encoded as holds for every later request."""

    role: Literal["user", "assistant"]
    parts: list[Part]
    media: Sequence[Media] = ()
    """In order, with those inside results."""
    encoded: list[Fragment] | None = field(default=None, compare=False)


class History:
    """A fold over messages. It keeps the thinking that came from `origin`, and no other."""

    def __init__(self, origin: str) -> None:
        self.size = 0
        """Roughly, the bytes that it keeps alive."""
        self._origin = origin
        self._messages: list[Message] = []
        self._turns: list[Turn] = []
        self._ids: set[str] = set()
        self._open: dict[str, list[str]] = {}
        """The ids under which unanswered calls are sent, by their ids in the messages."""
        self._results: list[Part] = []
        self._input: list[Part] = []

    def leads_to(self, messages: Sequence[Message]) -> bool:
        return len(messages) >= len(self._messages) and all(map(is_, messages, self._messages))

    def advance(self, messages: Sequence[Message]) -> list[Turn]:
        """Takes in those of `messages` that it has not seen, and returns the whole conversation."""
        for message in messages[len(self._messages) :]:
            self._messages.append(message)
            self.size += _BYTES_PER_MESSAGE + 2 * len(dumps(message))
            if message.role == "assistant":
                self._add_reply(message.parts)
            else:
                self._add_input(message)
        return [*self._turns, self._user_turn()]

    def _add_reply(self, parts: tuple[Part, ...]) -> None:
        kept = [
            part
            for part in parts
            if isinstance(part, ToolCall)
            or (isinstance(part, Text) and _has_words(part))
            or (isinstance(part, Thinking) and part.origin == self._origin)
        ]
        while kept and isinstance(kept[-1], Thinking):  # Providers refuse reasoning that leads to nothing.
            kept.pop()
        if not kept:
            return
        if self._results or self._input or self._open or not self._turns:
            self._turns += [self._user_turn(), Turn("assistant", [])]
            self._results, self._input, self._open = [], [], {}
        said = [self._call(part) if isinstance(part, ToolCall) else part for part in kept]
        self._turns[-1] = Turn("assistant", [*self._turns[-1].parts, *said])

    def _add_input(self, message: Message) -> None:
        for part in message.parts:
            if isinstance(part, ToolResult):
                self._result(part)
            elif isinstance(part, Media):
                self._input.append(part)
            elif isinstance(part, Text) and _has_words(part):
                self._input.append(Text(f"<system>\n{part.text}\n</system>") if message.role == "system" else part)

    def _user_turn(self) -> Turn:
        missing = [ToolResult(sent, _NO_RESULT, is_error=True) for ids in self._open.values() for sent in ids]
        parts = [*self._results, *missing, *self._input] or [_CONTINUE]
        items = (item for part in parts for item in (part.content if isinstance(part, ToolResult) else (part,)))
        return Turn("user", parts, [item for item in items if isinstance(item, Media)])

    def _call(self, call: ToolCall) -> ToolCall:
        sent = identifier(call.id, _LONGEST_ID)
        while sent in self._ids:
            sent = identifier(f"{sent}.{len(self._ids)}", _LONGEST_ID)
        self._ids.add(sent)
        self._open.setdefault(call.id, []).append(sent)
        return replace(call, id=sent, name=alias(call.name))

    def _result(self, result: ToolResult) -> None:
        content = tuple(part for part in result.content if isinstance(part, Media) or _has_words(part)) or _NO_OUTPUT
        if waiting := self._open.get(result.call_id):
            self._results.append(ToolResult(waiting.pop(0), content, result.is_error))
        else:
            self._input += [Text(f"The result of the earlier call {result.call_id}:"), *content]


def _has_words(part: Text) -> bool:
    return bool(part.text) and not part.text.isspace()

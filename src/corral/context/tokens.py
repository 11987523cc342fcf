"""Counting tokens without a tokenizer. What the provider reports corrects the count after each request."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corral.domain.events.model import Setup
from corral.domain.json import dumps
from corral.domain.messages import Media, Message, Part, Text, Thinking, ToolCall, ToolResult, ToolSpec

BYTES_PER_TOKEN = 4

_FRAMING = 8
_CALL_FRAMING = 20
_IMAGE, _DOCUMENT = 1600, 3000
_FIXED_SURPLUS = 2000


def of_text(text: str) -> int:
    """Escapes count, which makes up for the line breaks and quotes that tokenize badly."""
    return len(dumps(text)) // BYTES_PER_TOKEN


def of_parts(parts: Iterable[Part]) -> int:
    return sum(map(_of_part, parts))


def of_messages(messages: Iterable[Message]) -> int:
    return sum(_FRAMING + of_parts(message.parts) for message in messages)


def of_tool(tool: ToolSpec) -> int:
    return _FRAMING + len(dumps(tool)) // BYTES_PER_TOKEN


def of_setup(setup: Setup) -> int:
    return of_text(setup.system) + sum(map(of_tool, setup.tools))


def documents_in(messages: Iterable[Message]) -> Iterator[str]:
    """Their digests. A document may have one page or a hundred, so only a provider's count can size it."""
    for message in messages:
        for part in message.parts:
            for inner in part.content if isinstance(part, ToolResult) else (part,):
                if isinstance(inner, Media) and not inner.media_type.startswith("image/"):
                    yield inner.digest


def _of_part(part: Part) -> int:
    if isinstance(part, Text):
        return _FRAMING + of_text(part.text)
    if isinstance(part, Media):
        return _IMAGE if part.media_type.startswith("image/") else _DOCUMENT
    if isinstance(part, Thinking):
        return len(dumps(part.payload)) // BYTES_PER_TOKEN
    if isinstance(part, ToolCall):
        return _CALL_FRAMING + len(dumps(part.input)) // BYTES_PER_TOKEN
    return _CALL_FRAMING + of_parts(part.content)


@dataclass(frozen=True, slots=True)
class Calibration:
    """Our estimate of the last request, and by how much the provider's count was higher."""

    estimate: int = 0
    surplus: int = 0

    def corrected(self, estimate: int) -> int:
        """Part of the surplus is the provider's own preamble, so a small request must not set a steep rate."""
        return estimate + self.surplus * (estimate + _FIXED_SURPLUS) // (self.estimate + _FIXED_SURPLUS)

    def estimated(self, tokens: float) -> int:
        """The inverse of `corrected`."""
        rate = self.surplus / (self.estimate + _FIXED_SURPLUS)
        return int((tokens - rate * _FIXED_SURPLUS) / (1 + rate))


def head(text: str, tokens: float) -> str:
    """The longest start of the text that is within this many tokens."""
    kept = text[: max(0, int(tokens * BYTES_PER_TOKEN))]
    while kept and (size := of_text(kept)) > tokens:
        kept = kept[: min(len(kept) - 1, int(len(kept) * tokens / size))]
    return kept


def tail(text: str, tokens: float) -> str:
    return head(text[::-1], tokens)[::-1]

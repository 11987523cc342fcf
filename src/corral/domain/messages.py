"""A conversation in no provider's dialect. Context is made of these, and adapters translate them."""

from dataclasses import dataclass
from typing import Literal

from corral.domain.json import JsonObject


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Media:
    """An image or a PDF in the blob store. Its bytes are unchecked, and `media_type` is only the sender's claim."""

    media_type: str
    digest: str
    title: str | None = None


@dataclass(frozen=True, slots=True)
class Thinking:
    """Reasoning as its provider sent it. It goes back unchanged, and only to the model named by `origin`."""

    origin: str
    payload: JsonObject


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    input: JsonObject
    fault: str | None = None
    """In a reply, why the call must not run: it was cut off, or its arguments are not a JSON object."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    content: tuple[Text | Media, ...]
    is_error: bool = False


Part = Text | Media | Thinking | ToolCall | ToolResult


@dataclass(frozen=True, slots=True)
class Message:
    """Results form a user message of their own, straight after their calls. Roles may repeat, and text be blank."""

    role: Literal["user", "assistant", "system"]
    parts: tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    input_schema: JsonObject


@dataclass(frozen=True, slots=True)
class Tokens:
    """The counts do not overlap: `input` leaves out what was read from the cache or written to it."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

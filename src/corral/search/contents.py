"""What an event says, for those who search the log or read it back."""

from collections.abc import Iterator
from typing import Any

from corral.context.units import Content, content_of
from corral.domain import json
from corral.domain.events import KINDS, Event
from corral.domain.events.calls import ContextToolUse, Result, Use
from corral.domain.events.context import Compacted, HandedOff, Pinned
from corral.domain.events.inputs import SystemMessage, UserMessage
from corral.domain.events.model import AgentMessage, Notice
from corral.domain.messages import Text

_WITH_BLOCKS = (UserMessage, SystemMessage, AgentMessage, Result)
_WITH_TEXT = (Notice, Pinned, Compacted, HandedOff)

CONVERSATION = frozenset(name for name, kind in KINDS.items() if issubclass(kind, (Use, *_WITH_BLOCKS, *_WITH_TEXT)))
"""The types of what the model said, was told, called and got."""


def contents(event: Event) -> Content:
    if isinstance(event, _WITH_BLOCKS):
        return content_of(event.content)
    if isinstance(event, _WITH_TEXT):
        return (Text(event.text),)
    if isinstance(event, Use):
        return (Text("\n".join([event.private.tool, *_lines("", event.input)])),)
    fields = event.model_dump(mode="json", exclude={"id", "type", "processed_at"}, exclude_none=True)
    return (Text("\n".join(_lines("", fields))),)


def looks_back(call: Event) -> bool:
    """Such a call and its result only repeat other events."""
    return isinstance(call, ContextToolUse) and call.name in ("recall", "search_log")


def _lines(path: str, value: Any) -> Iterator[str]:
    """Unlike in JSON, strings are as they were written, so a line of code reads the same here as in its file."""
    if isinstance(value, dict) and (value or not path):
        for key, item in value.items():
            yield from _lines(f"{path}.{key}" if path else key, item)
    elif isinstance(value, list) and value:
        for position, item in enumerate(value):
            yield from _lines(f"{path}[{position}]", item)
    else:
        yield f"{path}: {value if isinstance(value, str) else json.text(value)}"

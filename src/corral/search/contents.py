"""What an event says, for those who search the log or read it back."""

from collections.abc import Iterator
from typing import Any

from corral.context.units import Content, content_of
from corral.domain import json
from corral.domain.events import KINDS, Event
from corral.domain.events.calls import ContextToolResult, ContextToolUse, Result, Use
from corral.domain.events.context import Compacted, HandedOff, Pinned
from corral.domain.events.inputs import SystemMessage, UserMessage
from corral.domain.events.model import AgentMessage, Notice
from corral.domain.events.outcomes import OutcomeDefined
from corral.domain.events.threads import MessageReceived
from corral.domain.messages import Text
from corral.store import Tx, log
from corral.store.log import Entry

_WITH_BLOCKS = (UserMessage, SystemMessage, AgentMessage, Result, MessageReceived)
_WITH_TEXT = (Notice, Pinned, Compacted, HandedOff)


def types_of(*kinds: type[Event]) -> frozenset[str]:
    return frozenset(name for name, kind in KINDS.items() if issubclass(kind, kinds))


CONVERSATION = types_of(Use, OutcomeDefined, *_WITH_BLOCKS, *_WITH_TEXT)
"""What the model said, was told, called and got."""

_OF_OUR_TOOLS = types_of(ContextToolUse, ContextToolResult)


def contents(event: Event) -> Content:
    if isinstance(event, _WITH_BLOCKS):
        return content_of(event.content)
    if isinstance(event, _WITH_TEXT):
        return (Text(event.text),)
    if isinstance(event, Use):
        return (Text("\n".join([event.private.tool, *_lines("", event.input)])),)
    fields = event.model_dump(mode="json", exclude={"id", "type", "processed_at"}, exclude_none=True)
    return (Text("\n".join(_lines("", fields))),)


def is_echo(tx: Tx, session_id: str, entry: Entry) -> bool:
    """The calls and results of `recall` and `search_log` only repeat other events."""
    if entry.type not in _OF_OUR_TOOLS:
        return False
    call = entry.event()
    if call.refers_to and (answered := log.find(tx, session_id, call.refers_to)):
        call = answered.event()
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

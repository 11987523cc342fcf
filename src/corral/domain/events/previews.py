"""Glimpses of an event that is still being made. They go to streams that ask, and are never stored."""

from dataclasses import dataclass
from typing import Literal

from corral.domain.blocks import TextBlock
from corral.domain.wire import Wire

Previewed = Literal["agent.message", "agent.thinking"]


class Upcoming(Wire):
    type: Previewed
    id: str


class EventStart(Wire):
    type: Literal["event_start"] = "event_start"
    event: Upcoming


class ContentDelta(Wire):
    type: Literal["content_delta"] = "content_delta"
    index: int = 0
    content: TextBlock


class EventDelta(Wire):
    type: Literal["event_delta"] = "event_delta"
    event_id: str
    delta: ContentDelta


@dataclass(frozen=True, slots=True)
class Preview:
    thread_id: str
    frame: EventStart | EventDelta

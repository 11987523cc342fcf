"""The things that a transcript is made of."""

from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from corral.domain.json import JsonObject


@dataclass(frozen=True)
class Prompt:
    step: int
    text: str


@dataclass(frozen=True)
class Remark:
    step: int
    text: str


@dataclass
class Call:
    step: int
    id: str
    name: str
    input: JsonObject
    started_at: datetime
    needs_approval: bool
    event_type: str = "agent.tool_use"
    thread: str | None = None
    """The child that made it. Its result is in that child's log."""
    dispatched: bool = False
    output: str | None = None
    failed: bool = False
    seconds: float = 0

    @property
    def is_built_in(self) -> bool:
        return self.event_type == "agent.tool_use"

    @property
    def is_custom(self) -> bool:
        """Only an API client can run it."""
        return self.event_type == "agent.custom_tool_use"


@dataclass(frozen=True)
class Exchange:
    """A message between this thread and another."""

    step: int
    thread: str
    text: str
    sent: bool


@dataclass(frozen=True)
class Notice:
    text: str
    failed: bool = False
    routine: bool = False


Entry: TypeAlias = Prompt | Remark | Call | Exchange | Notice

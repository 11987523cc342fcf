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
    is_built_in: bool = True
    thread: str | None = None
    """The child that made it. Its result is in that child's log."""
    dispatched: bool = False
    output: str | None = None
    failed: bool = False
    seconds: float = 0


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

"""The goal state: what a thread is doing and what it has settled, in a form that outlasts any compaction."""

from typing import Literal

from pydantic import Field

from corral.domain.wire import Wire


class Decision(Wire):
    text: str
    status: Literal["tentative", "settled", "superseded"] = "tentative"


class GoalState(Wire):
    objective: str = Field(default="", description="What has to be true at the end.")
    sources: list[str] = Field(default_factory=list, description="Paths or URLs that are the authority for the task.")
    decisions: list[Decision] = Field(default_factory=list)
    constraints: list[str] = Field(default_factory=list)
    known_failures: list[str] = Field(default_factory=list, description="What was tried, and why it failed.")
    verification: list[str] = Field(default_factory=list, description="Commands that show whether the work is right.")
    next_step: str = ""

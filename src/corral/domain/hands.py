"""The names of a session's hands, and of the tools that run on each."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from corral.domain.resources.common import Id

OWN = "default"
"""The hand that is the session's own environment."""
MOST_HANDS = 8


def _not_own(name: str) -> str:
    if name == OWN:
        raise ValueError(f"{OWN} is the name of the session's own environment")
    return name


_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"), AfterValidator(_not_own)]
FurtherHands = Annotated[dict[_Name, Id], Field(max_length=MOST_HANDS)]


def on_hand(tool: str, hand: str | None) -> str:
    """What a toolset calls a tool of that hand. The model knows only the plain name."""
    return tool if hand in (None, OWN) else f"{tool}@{hand}"


def plain(tool: str) -> str:
    return tool.partition("@")[0]


def is_of_further_hand(tool: str) -> bool:
    return "@" in tool

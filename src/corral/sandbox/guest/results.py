"""What a call comes to. `collect` returns this shape, so keys may be added but never changed."""

from collections.abc import Callable
from typing import NotRequired, TypedDict


class Media(TypedDict):
    media_type: str
    data: str


class ShellState(TypedDict):
    directory: str
    alive: bool


class Result(TypedDict):
    text: str
    is_error: bool
    media: NotRequired[Media]
    shell: NotRequired[ShellState]


Finish = Callable[[Result], None]


class Refusal(Exception):
    """A call that cannot be done. The message is for the model."""


def success(text: str) -> Result:
    return {"text": text, "is_error": False}


def failure(text: str) -> Result:
    return {"text": text, "is_error": True}

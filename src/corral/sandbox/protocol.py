"""What a node and a guest say to each other. A guest lives beside a model's code, so all of it is checked."""

import base64
from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field, field_validator

from corral.domain.json import JsonObject

LARGEST_FRAME = 24 << 20

_Name = Annotated[str, Field(max_length=200)]


class Caller(TypedDict):
    call: str
    thread: str
    epoch: int


class Run(Caller):
    tool: str
    input: JsonObject
    seconds: float
    journalled: bool
    acknowledge: str | None
    """An earlier call whose result is in the log."""
    directory: str | None
    expects_shell: bool
    """Whether the model believes that its shell is alive."""
    variables: NotRequired[dict[str, str]]
    """For the shell, which may have started without them."""


class _Reply(BaseModel):
    """Unknown fields are passed over: the guest may be of another version."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)


class Hello(_Reply):
    incarnation: _Name
    version: _Name
    running: Annotated[list[_Name], Field(max_length=10_000)]
    finished: Annotated[list[_Name], Field(max_length=10_000)]
    """Calls whose results have not been acknowledged."""


class Media(_Reply):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]
    data: str

    @field_validator("data")
    @classmethod
    def _is_base64(cls, data: str) -> str:
        base64.b64decode(data, validate=True)
        return data


class ShellState(_Reply):
    directory: Annotated[str, Field(max_length=8192)]
    alive: bool


class Exit(_Reply):
    code: int | None
    """None if the command did not end by itself. The last line of the output then says why."""
    output: Annotated[str, Field(max_length=200_000)]
    """stdout and stderr in the order printed. Past 30,000 bytes, both ends."""


class Result(_Reply):
    text: Annotated[str, Field(min_length=1, max_length=200_000)]
    is_error: bool
    media: Media | None = None
    shell: ShellState | None = None

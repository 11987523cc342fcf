"""The `[mcp]` table of corral.toml."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from corral.domain.resources.tools import STDIO_NAME
from corral.domain.wire import Wire

_Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]
_Argument = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
_Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Program(Wire):
    """A stdio server. It runs on the host, outside any sandbox, so only the operator can declare one."""

    command: Annotated[list[_Argument], Field(min_length=1)]
    cwd: _Argument | None = None
    env: dict[_Variable, _Argument] = Field(default_factory=dict)
    secret_env: list[_Variable] = Field(default_factory=list)
    """Variables that are passed on from Corral's own environment, and scrubbed from whatever comes back."""


class Mcp(Wire):
    first_list_seconds: _Seconds = 10
    """How long a model request waits for a server's first list of tools."""
    list_seconds: _Seconds = 2
    """How long it waits for any later one."""
    call_seconds: _Seconds = 120
    """How long a call may go without an answer or a report of progress."""
    max_call_seconds: _Seconds = 3600
    idle_seconds: Annotated[_Seconds, Field(ge=1)] = 900
    message_mb: Annotated[int, Field(ge=1, le=1024)] = 16
    result_characters: Annotated[int, Field(ge=1000)] = 100_000
    servers: dict[Annotated[str, StringConstraints(pattern=f"^{STDIO_NAME}$")], Program] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _deadline_within_ceiling(self) -> Self:
        if self.call_seconds > self.max_call_seconds:
            raise ValueError("call_seconds must not exceed max_call_seconds")
        return self


class McpSettings(Wire):
    mcp: Mcp = Field(default_factory=Mcp)

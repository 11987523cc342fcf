"""The sandbox's keys in corral.toml."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from corral.domain.wire import Wire

_Megabytes = Annotated[int, Field(ge=1, le=2**30)]
_Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]


class Limits(Wire):
    """For each sandbox."""

    memory_mb: Annotated[_Megabytes, Field(ge=32)] = 4096
    processes: Annotated[int, Field(ge=16, le=2**22)] = 1024
    """Threads count too."""
    disk_mb: _Megabytes = 10_240
    output_mb: _Megabytes = 64
    """How much of one command's output is saved."""
    command_seconds: _Seconds = 300
    """The timeout of a command that sets none."""
    max_command_seconds: _Seconds = 3600
    idle_seconds: _Seconds = 1800
    """A sandbox is stopped after this long without a call. Its files stay."""

    @model_validator(mode="after")
    def _default_within_maximum(self) -> Self:
        if self.command_seconds > self.max_command_seconds:
            raise ValueError("command_seconds must not exceed max_command_seconds")
        return self


class SandboxSettings(Wire):
    sandbox: Literal["bubblewrap", "docker", "unsafe-host"] | None = None
    """The automatic choice is never `unsafe-host`."""
    limits: Limits = Field(default_factory=Limits)

    @field_validator("sandbox")
    @classmethod
    def _built(cls, name: str | None) -> str | None:
        if name == "docker":
            raise ValueError("Corral does not support the docker sandbox yet: use bubblewrap, or unsafe-host")
        return name

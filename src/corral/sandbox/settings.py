"""The sandbox's keys in corral.toml."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from corral.domain.resources.images import ImageName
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


class ContainerSettings(Wire):
    engine: Annotated[str, StringConstraints(pattern=r"^unix:///.")] | None = None
    """It has to be on this machine, or in a virtual one that shares the data folder."""
    image: Annotated[ImageName, Field(min_length=1)] = "python:3.13"
    """For an environment that names none."""
    pull: list[str] = Field(default_factory=list)
    """Patterns of the further images that the engine may be told to pull."""
    runtime: Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")] | None = None
    cpus: Annotated[float, Field(ge=0.01, le=4096)] | None = None


class SandboxSettings(Wire):
    sandbox: Literal["bubblewrap", "docker", "unsafe-host"] | None = None
    """The automatic choice is never `unsafe-host`."""
    limits: Limits = Field(default_factory=Limits)
    containers: ContainerSettings = Field(default_factory=ContainerSettings)
    max_sandboxes: Annotated[int, Field(ge=1)] = 256
    """How many of sessions' sandboxes may be up at once on one machine. Further ones wait."""

    @model_validator(mode="after")
    def _runtime_has_containers(self) -> Self:
        if self.containers.runtime and self.sandbox not in (None, "docker"):
            raise ValueError(f"containers.runtime has no effect on the {self.sandbox} sandbox: remove one of them")
        return self

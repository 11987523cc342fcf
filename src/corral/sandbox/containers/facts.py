"""What an engine says of itself and of its images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Facts:
    is_podman: bool
    version: str
    rootless: bool
    """Root in its containers is the user who runs it."""
    limits_memory: bool
    limits_processes: bool
    default_runtime: str

    @property
    def product(self) -> str:
        return f"{'Podman' if self.is_podman else 'Docker'} {self.version}"


@dataclass(frozen=True, slots=True)
class Image:
    name: str
    id: str
    architecture: str
    variables: Mapping[str, str]
    has_healthcheck: bool
    volumes: Sequence[str]

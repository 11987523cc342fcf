"""What an engine says of itself and of its images."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Facts:
    product: str
    rootless: bool
    """Root in its containers is the user who runs it."""
    limits_memory: bool
    limits_processes: bool
    only_runtime: str | None
    """Podman's. Its Docker API takes a request for another runtime, and ignores it."""


@dataclass(frozen=True, slots=True)
class Image:
    name: str
    id: str
    architecture: str
    variables: Mapping[str, str]
    has_healthcheck: bool

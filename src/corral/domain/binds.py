"""A host path that appears in a sandbox."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Bind:
    source: Path
    target: str
    read_only: bool = True
    layer: bool = False
    """Its files join those at the target instead of hiding them. It is read-only, and a mount's target is `/`."""
    yields: bool = False
    """It is left out if the workspace has files of its own at the target."""

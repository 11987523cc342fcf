"""What the proxy did about one connection or request. It has no path or header, which may hold users' data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Literal["allowed", "denied", "failed"]
    host: str
    port: int
    reason: str = ""
    """Why it was denied, with the rule, or how it failed."""
    secrets: tuple[str, ...] = ()
    """The names of those that were put into the request."""

"""What the node tells a guest at its start."""

from typing import TypedDict


class Caps(TypedDict):
    memory_bytes: int
    disk_bytes: int
    processes: int | None


class Config(TypedDict):
    incarnation: str
    version: str
    listener: int
    """The descriptor of a listening socket. Its path is outside the sandbox, where no command can reach it."""
    workspace: str
    scratch: str
    """For the guest's own pipes and scripts."""
    saved_output: str
    output_bytes: int
    writable: list[str]
    orphan_seconds: float
    caps: Caps | None
    bridge: tuple[int, str] | None
    """A port on the loopback, and the socket that it leads to."""

"""What the node tells a guest at its start."""

from typing import TypedDict

DOOR, KEY_BYTES = "\0corral-guest", 32


class Caps(TypedDict):
    memory_bytes: int
    disk_bytes: int
    processes: int | None


class Door(TypedDict):
    """For a guest in a container, which inherits no socket and listens at `DOOR`. It finishes its own set-up."""

    lock: str
    """The SHA-256 of the key that a node shows first, since commands can connect too."""
    filter: str
    """A seccomp program in hex, to add to the engine's own."""
    environment: dict[str, str]
    """The container's own has no folder in PATH that a command can write, so the guest's Python is the image's."""


class Config(TypedDict):
    incarnation: str
    version: str
    listener: int | Door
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

"""What a kind of sandbox has to provide."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from corral.domain.binds import Bind
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True, slots=True)
class Spec:
    incarnation: str
    """Names this one life of the sandbox."""
    folder: Folder
    limits: Limits
    binds: Sequence[Bind] = ()
    environment: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """A tuple is folders to put at the front of a search path."""
    hidden: Sequence[Path] = ()
    """Host folders to keep out of sight even if they lie in one that the sandbox sees."""
    borrowed: Sequence[Path] = ()
    """Folders of the server's, outside `folder`, that the sandbox must be able to write."""
    way_out: Sequence[Bind] = ()
    """The egress proxy's folders. Without them there is no network."""
    orphan_seconds: float = 600
    """The guest exits after this long with no node."""
    image: str = ""
    """That of a container, if not the server's usual one."""


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    """0 for a container, which may be on another kernel."""
    started: str
    """Tells it from any other process that has had this pid. For a container, its name."""


class Held(Protocol):
    """A sandbox that has done nothing yet. Should the server die now, it exits."""

    process: Process

    async def release(self) -> None:
        """Raises `CannotStart`."""

    def abandon(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    ok: bool | None
    """None is a warning: it works, but less well than it could."""
    detail: str
    remedy: str = ""


class Backend(Protocol):
    isolated: bool

    @property
    def name(self) -> str: ...

    def path(self, folder: Folder, tree: str) -> str:
        """Where commands find one of the folder's trees."""

    async def prepare(self, image: str) -> str:
        """Pulls the image if need be, which can take minutes, and raises `CannotStart` if it is not to be had.

        Returns the image's id, or nothing if such a sandbox has the host's own programs.
        """

    async def launch(self, spec: Spec) -> Held:
        """Raises `CannotStart`."""

    async def connect(self, folder: Folder, process: Process) -> Streams:
        """Raises `OSError` if no guest is there."""

    async def end(self, process: Process, grace: float) -> None:
        """Waits up to `grace` seconds for it to exit, then kills it."""

    def explain(self, folder: Folder, process: Process) -> tuple[str, str]:
        """Why a sandbox that was launched never answered, and the remedy."""

    async def checks(self, limits: Limits) -> list[Check]:
        """Given that a sandbox has run: what ran it, and then which of the limits hold on this host."""

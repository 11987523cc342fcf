"""What the hands on one machine share."""

import asyncio
import re
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from corral.blobs import Blobs
from corral.egress.proxy import Proxy
from corral.hands.berths import Berths
from corral.hands.grants import GrantSource
from corral.ports import Mount
from corral.sandbox.backend import Backend
from corral.sandbox.folder import Folder
from corral.sandbox.settings import Limits
from corral.store import Store

T = TypeVar("T")

ONLY_NODE = "local"
"""The name of a server that is not part of a cluster."""


@dataclass(slots=True)
class Node:
    store: Store
    blobs: Blobs
    backend: Backend
    limits: Limits
    data_folder: Path
    mounts: Sequence[Mount]
    grants: Sequence[GrantSource]
    proxy: Proxy
    berths: Berths
    name: str = ONLY_NODE
    closing: bool = False
    watchers: set[asyncio.Task[None]] = field(default_factory=set)
    """One for each sandbox that is up. It is what keeps the sandbox's `Hand` in memory."""
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    def folder(self, *names: str) -> Folder:
        if not all(re.fullmatch(r"[\w-]+", name) for name in names):
            raise ValueError(f"{names!r} cannot name a folder")
        return Folder(self.data_folder.joinpath("sandboxes", *names))

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs work that a shutdown waits for."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

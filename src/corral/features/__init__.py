"""Each folder here is one feature. The core names none of them: `server.py` lists them, one line each."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from fastapi import APIRouter

from corral.hands import GrantSource
from corral.ports import Gate, Job, Mount, Toolset
from corral.store.tx import Observer


@dataclass(frozen=True, slots=True)
class Feature:
    routes: Sequence[APIRouter] = ()
    toolsets: Sequence[Toolset] = ()
    mounts: Sequence[Mount] = ()
    grants: Sequence[GrantSource] = ()
    gates: Sequence[Gate] = ()
    jobs: Sequence[Job] = ()
    observers: Sequence[Observer] = ()
    at_hands: bool = False
    """It works on a session's files. In a cluster, its tools, gates and session routes run where those are."""
    close: Callable[[], Awaitable[None]] | None = None

"""Each folder here is one feature. None needs another, and the core needs none: `assembly.py` lists them.

All have the same shape, with those of these files that they need:

    __init__.py   `feature(core)`, which builds its parts and plugs them in. Start reading here.
    routes.py     its part of the API, with what that takes and returns in models.py
    toolset.py    what it offers the model
    settings.py   its part of corral.toml
    doctor.py     what `corral doctor` says of it
"""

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

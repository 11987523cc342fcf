"""The parts of the server that routes and features use."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from corral.api.auth import Keyring
from corral.blobs import Blobs
from corral.brain.pictures import Pictures
from corral.hands import Hands
from corral.hands.checkpoints import Checkpoints
from corral.models import Models
from corral.net import Network
from corral.operations.branches import Branches
from corral.operations.instructions import Instructions
from corral.operations.mounts import ResourceMounts
from corral.operations.points import Points
from corral.operations.sources import Sources
from corral.search import LogSearch
from corral.store import Store
from corral.vault import Sealer, Vaults


@dataclass(frozen=True, slots=True, kw_only=True)
class Core:
    store: Store
    blobs: Blobs
    models: Models
    sealer: Sealer
    vaults: Vaults
    network: Network
    hands: Hands
    sources: Sources
    mounts: ResourceMounts
    checkpoints: Checkpoints
    instructions: Instructions
    points: Points
    branches: Branches
    pictures: Pictures
    search: LogSearch
    keyring: Keyring
    busy: Callable[[], Awaitable[bool]]

"""What all of a server's lines share."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from corral.features.mcp.settings import Mcp
from corral.hands.grants import GrantSource
from corral.net import Network
from corral.vault import Vaults


@dataclass(frozen=True, slots=True)
class Parts:
    settings: Mcp
    network: Network
    vaults: Vaults
    grants: Sequence[GrantSource]
    connections: set[asyncio.Task[None]] = field(default_factory=set)

    def track(self, connection: asyncio.Task[None]) -> None:
        self.connections.add(connection)
        connection.add_done_callback(self.connections.discard)

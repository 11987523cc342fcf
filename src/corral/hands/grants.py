"""Who decides what a session's sandbox may do on the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from corral.domain.resources.environments import CloudConfig, Environment, Limited
from corral.egress import Grant
from corral.store import Store, Tx, records, sessions


class GrantSource(Protocol):
    async def grant(self, workspace_id: str, session_id: str) -> Grant:
        """Asked when a sandbox starts, and while it uses the network: after each call, and about once a second.

        So it must be quick, and work from the store alone: no brain may be awake. If it raises, nothing is allowed.
        """


@runtime_checkable
class OfEnvironment(Protocol):
    """A grant source, and perhaps a mount, that depends on the environment alone. So it serves further hands too."""

    async def grant_in(self, config: CloudConfig) -> Grant: ...


async def granted(sources: Sequence[GrantSource], workspace_id: str, session_id: str) -> Grant:
    return Grant.merged([await source.grant(workspace_id, session_id) for source in sources])


@dataclass(frozen=True, slots=True)
class Networking:
    """Grants what the `networking` of the session's environment says now."""

    store: Store

    async def grant(self, workspace_id: str, session_id: str) -> Grant:
        def environment(tx: Tx) -> Environment:
            return records.get(tx, Environment, sessions.get(tx, session_id).setup.environment_id)

        return await self.grant_in((await self.store.read(workspace_id, environment)).sandbox)

    async def grant_in(self, config: CloudConfig) -> Grant:
        if not isinstance(config.networking, Limited):
            return Grant(unrestricted=True)
        return Grant(hosts=frozenset(config.networking.allowed_hosts))

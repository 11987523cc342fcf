"""A sandbox's access to the network: its gateway to the proxy, and what the model and the log learn of its use."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from corral.domain.errors import CorralError, NotFound, Unavailable
from corral.domain.events import Event
from corral.domain.events.session import CredentialProblem, RetryStatus, SessionError
from corral.egress import Grant, clients
from corral.egress.decision import Decision
from corral.egress.policy import Policy
from corral.egress.proxy import Gateway
from corral.hands.egress_log import EgressLog
from corral.hands.grants import GrantSource, granted
from corral.hands.node import Node
from corral.net.addresses import matches
from corral.sandbox.backend import Spec
from corral.sandbox.errors import CannotStart
from corral.sandbox.folder import Folder
from corral.store.append import announce

_MOST_NOTES = 5

_log = structlog.get_logger()


class Access:
    def __init__(self, node: Node, folder: Folder, read: Callable[[], Awaitable[Grant]]) -> None:
        self._node, self._folder = node, folder
        self._policy = Policy(node.proxy.network, read, self._report)
        self._gateway: Gateway | None = None
        self._notes: dict[str, None] = {}

    async def equip(self, spec: Spec) -> Spec:
        """Opens the gateway for a sandbox that is about to start. Raises `CannotStart`."""
        try:
            self._policy.expire()
            grant = await self._policy.grant()
            if not self._node.backend.isolated:
                return _unproxied(spec, grant)
            gateway = await self._open()
        except (CorralError, OSError) as error:
            raise error if isinstance(error, CannotStart) else CannotStart(str(error)) from None
        return replace(spec, way_out=gateway.binds, environment={**clients.environment(grant), **spec.environment})

    async def close(self) -> None:
        gateway, self._gateway = self._gateway, None
        if gateway:
            await gateway.close()

    def notes(self) -> list[str]:
        """What was refused since this was last asked. Most programs show only a status code, or hide even that."""
        notes, self._notes = self._notes, {}
        return list(notes)

    async def _open(self) -> Gateway:
        await self.close()
        self._folder.create()
        self._gateway = await self._node.proxy.open(self._folder.root / "egress", self._policy)
        return self._gateway

    def _report(self, decision: Decision) -> None:
        if decision.verdict != "allowed" and len(self._notes) < _MOST_NOTES:
            self._notes[f"Network request {decision.verdict}: {decision.reason}."] = None


class SessionAccess(Access):
    def __init__(
        self, node: Node, folder: Folder, grants: Sequence[GrantSource], workspace_id: str, session_id: str
    ) -> None:
        super().__init__(node, folder, self._read)
        self._grants, self._workspace_id, self._session_id = grants, workspace_id, session_id
        self._egress_log = EgressLog(self._announce)
        self._known_problems: set[CredentialProblem] = set()

    async def resume(self) -> None:
        """For a sandbox that the last server left. Without a network, its results can still be collected."""
        try:
            if self._node.backend.isolated:
                await self._open()
        except (CorralError, OSError) as error:
            _log.warning("sandbox has no network", session_id=self._session_id, cause=str(error))

    async def close(self) -> None:
        await super().close()
        self._egress_log.flush()

    def call_begins(self) -> None:
        """A call sees every change that was made before it, however recently."""
        self._policy.expire()

    def call_ended(self) -> list[str]:
        self._egress_log.flush()
        return self.notes()

    async def placeholders(self) -> dict[str, str]:
        """Also of secrets that were added after the sandbox started."""
        with suppress(Unavailable):
            return {secret.name: secret.placeholder for secret in (await self._policy.grant()).secrets}
        return {}

    async def _read(self) -> Grant:
        grant = await granted(self._grants, self._workspace_id, self._session_id)
        for problem in _unreachable(grant):
            if problem not in self._known_problems:
                self._known_problems.add(problem)
                self._announce(SessionError(error=problem))
        return grant

    def _report(self, decision: Decision) -> None:
        super()._report(decision)
        self._egress_log.add(decision)

    def _announce(self, event: Event) -> None:
        async def write() -> None:
            try:
                await self._node.store.write(self._workspace_id, lambda tx: announce(tx, self._session_id, [event]))
            except NotFound:
                pass  # The session has been deleted.
            except Unavailable as error:
                _log.warning("event not logged", type=event.type, session_id=self._session_id, cause=error.message)

        self._node.spawn(write())


def _unproxied(spec: Spec, grant: Grant) -> Spec:
    if grant.values():
        raise CannotStart("unsafe-host has no proxy to add secrets, so it does not support them.", "Use bubblewrap.")
    return replace(spec, environment={**grant.variables, **spec.environment})


def _unreachable(grant: Grant) -> Iterator[CredentialProblem]:
    for secret in grant.secrets:
        # A pattern such as *.example.com is of use as long as the grant allows some host that it covers.
        blocked = [
            pattern
            for pattern in sorted(secret.hosts or ())
            if not (grant.allows(pattern) or any(matches(host, [pattern]) for host in grant.hosts))
        ]
        if blocked:
            yield CredentialProblem(
                credential_id=secret.credential_id,
                vault_id=secret.vault_id,
                message=f"{secret.name} is bound to {', '.join(blocked)}, which the environment does not allow. "
                "Add to its networking.allowed_hosts.",
                retry_status=RetryStatus(type="retrying"),
            )

"""What a session's vaults hold for it. Each question reads the store, so changes reach live sessions."""

import hashlib
from collections.abc import Iterator, Sequence

from corral.domain import clock
from corral.domain.errors import CorralError
from corral.domain.resources.vaults import (
    Credential,
    CredentialValidation,
    EnvironmentVariable,
    McpOAuth,
    SomeHosts,
    server_key,
)
from corral.egress import Grant, Secret
from corral.net import Network
from corral.store import Store, Tx, sessions
from corral.vault import credentials, validation
from corral.vault.credentials import Failure, Opened
from corral.vault.refresh import Refresher
from corral.vault.sealing import Sealer

EARLY_SECONDS = 30
"""A token is refreshed this long before it expires, so that it does not expire on its way."""


class RefreshFailed(CorralError):
    pass


class Vaults:
    def __init__(self, store: Store, sealer: Sealer, network: Network) -> None:
        self._store, self._sealer, self._network = store, sealer, network
        self._refresher = Refresher(store, sealer, network)

    async def mcp_token(
        self, workspace_id: str, vault_ids: Sequence[str], url: str, *, rejected: str | None = None
    ) -> str | None:
        """The bearer token for that server. One that is expired or `rejected` is first refreshed, if it can be."""

        def find(tx: Tx) -> Opened | None:
            for each in credentials.active(tx, vault_ids):
                if not isinstance(each.auth, EnvironmentVariable) and each.auth.key == server_key(url):
                    return credentials.opened(tx, self._sealer, each)
            return None

        if not vault_ids or (found := await self._store.read(workspace_id, find)) is None:
            return None
        auth, token = found.credential.auth, found.secret.value
        if not isinstance(auth, McpOAuth) or auth.refresh is None:
            return token
        if token != rejected and not _expires_within(auth, EARLY_SECONDS):
            return token
        fresh = await self._refresher.replace(workspace_id, found)
        if not isinstance(fresh, Failure):
            return fresh
        if token != rejected and not _expires_within(auth, 0):
            return token
        raise RefreshFailed(f"Credential {found.credential.id} could not be refreshed: {fresh.reason}")

    async def secrets(self, workspace_id: str, vault_ids: Sequence[str]) -> list[str]:
        """Every value that must be scrubbed from what the session sees."""

        def read(tx: Tx) -> list[str]:
            found = (credentials.opened(tx, self._sealer, each) for each in credentials.active(tx, vault_ids))
            return [value for each in found for value in each.secret.values()]

        return await self._store.read(workspace_id, read) if vault_ids else []

    async def grant(self, workspace_id: str, session_id: str) -> Grant:
        """The session's variables, for its proxy. They open no host: that is for the environment to do."""
        return Grant(secrets=await self._store.read(workspace_id, lambda tx: tuple(self._variables(tx, session_id))))

    async def validate(self, workspace_id: str, credential: Credential) -> CredentialValidation:
        found = await self._store.read(workspace_id, lambda tx: credentials.opened(tx, self._sealer, credential))
        return await validation.validate(self._network, self._refresher, workspace_id, found)

    async def close(self) -> None:
        """Waits for the refreshes that have begun."""
        await self._refresher.close()

    def _variables(self, tx: Tx, session_id: str) -> Iterator[Secret]:
        taken = set()
        for credential in credentials.active(tx, sessions.get(tx, session_id).setup.vault_ids):
            if isinstance(auth := credential.auth, EnvironmentVariable) and auth.secret_name not in taken:
                taken.add(auth.secret_name)
                yield Secret(
                    name=auth.secret_name,
                    placeholder=_placeholder(session_id, auth.secret_name),
                    value=credentials.opened(tx, self._sealer, credential).secret.value,
                    hosts=frozenset(auth.networking.allowed_hosts) if isinstance(auth.networking, SomeHosts) else None,
                    in_headers=auth.injection_location.header,
                    in_body=auth.injection_location.body,
                    credential_id=credential.id,
                    vault_id=credential.vault_id,
                )


def _placeholder(session_id: str, name: str) -> str:
    """It outlasts restarts, new values and new keys. An outsider cannot guess it, and so cannot plant it in a text."""
    return "corral-placeholder-" + hashlib.sha256(f"{session_id}/{name}".encode()).hexdigest()[:32]


def _expires_within(auth: McpOAuth, seconds: int) -> bool:
    return auth.expires_at is not None and clock.to_micros(auth.expires_at) <= clock.now() + seconds * clock.SECOND

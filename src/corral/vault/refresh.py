"""Refreshes an OAuth token once, however many sessions and processes find that it is stale.

Many providers accept a refresh token only once, so a second exchange would fail, or revoke the grant. Whoever writes
an `Attempt` into the credential's secret does the exchange, and the others wait for what it stores.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta

import structlog

from corral.domain import clock
from corral.domain.errors import Unavailable
from corral.domain.ids import new_id
from corral.domain.resources.vaults import Credential, McpOAuth, Refresh
from corral.net import Network
from corral.store import Store, Tx, notices, records
from corral.vault import credentials, oauth
from corral.vault.credentials import Attempt, Failure, Opened
from corral.vault.sealing import Sealer

LEASE_SECONDS = oauth.SECONDS + 10
PAUSE_AFTER_FAILURE_SECONDS = 10
POLL_SECONDS = 0.2

logger = structlog.get_logger()


class Refresher:
    def __init__(self, store: Store, sealer: Sealer, network: Network) -> None:
        self._store, self._sealer, self._network = store, sealer, network
        self._running: dict[tuple[str, str], asyncio.Task[str | Failure]] = {}

    async def replace(self, workspace_id: str, stale: Opened, *, insist: bool = False) -> str | Failure:
        """The token that follows `stale`'s. With `insist`, a recent failure is tried again at once."""
        key = (stale.credential.id, stale.secret.value)
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._replace(workspace_id, stale, insist))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        # Once the old token is spent, the new one must be stored, even if the caller is interrupted.
        return await asyncio.shield(self._running[key])

    async def close(self) -> None:
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _replace(self, workspace_id: str, stale: Opened, insist: bool) -> str | Failure:
        holder = new_id("attempt")
        ignored = stale.secret.attempt if insist and stale.secret.attempt and stale.secret.attempt.failure else None
        while True:
            found = await self._store.write(workspace_id, lambda tx: self._claim(tx, stale, holder, ignored))
            attempt = found.secret.attempt
            if attempt is None or found.secret.value != stale.secret.value:
                return found.secret.value
            if attempt.failure:
                return attempt.failure
            if attempt.holder == holder:
                return await self._exchange(workspace_id, found)
            await asyncio.sleep(POLL_SECONDS)

    def _claim(self, tx: Tx, stale: Opened, holder: str, ignored: Attempt | None) -> Opened:
        found = self._lock(tx, stale)
        secret, attempt = found.secret, found.secret.attempt
        if attempt and attempt != ignored and attempt.until > clock.now():
            return found
        # A provider may hand the same access token out again, with a later expiry.
        if secret.value != stale.secret.value or (found.credential.auth != stale.credential.auth and not attempt):
            return found
        attempt = Attempt(holder=holder, until=_in(LEASE_SECONDS))
        return credentials.save(tx, self._sealer, found.credential, secret.model_copy(update={"attempt": attempt}))

    async def _exchange(self, workspace_id: str, spent: Opened) -> str | Failure:
        result = await oauth.exchange(self._network, _refresh_of(spent.credential), spent.secret)
        if isinstance(result, Failure):
            logger.warning("OAuth refresh failed", credential=spent.credential.id, reason=result.reason)
        # The new tokens exist only in this task, so it outwaits a short outage of the database.
        for _ in range(LEASE_SECONDS):
            with suppress(Unavailable):
                return await self._store.write(workspace_id, lambda tx: self._settle(tx, spent, result))
            await asyncio.sleep(1)
        raise Unavailable(f"The database is away, so the refresh of {spent.credential.id} could not be saved.")

    def _settle(self, tx: Tx, spent: Opened, result: oauth.Tokens | Failure) -> str | Failure:
        """Replaces a token only if it is still the one that the exchange began with: any other is newer."""
        found = self._lock(tx, spent)
        credential, secret = found.credential, found.secret
        current = secret.value == spent.secret.value
        same_grant = secret.refresh_token == spent.secret.refresh_token
        held = secret.attempt if secret.attempt == spent.secret.attempt else None
        changes: dict[str, object] = {"attempt": None} if held else {}
        if isinstance(result, Failure):
            if held and current and same_grant:
                changes["attempt"] = Attempt(holder=held.holder, until=_in(PAUSE_AFTER_FAILURE_SECONDS), failure=result)
                ids = {"vault_credential_id": credential.id, "vault_id": credential.vault_id}
                notices.post(tx, "vault_credential.refresh_failed", credential.id, **ids)
        elif same_grant:
            changes |= {"refresh_token": result.refresh_token or secret.refresh_token, "attempt": None}
            if current:
                changes |= {"value": result.access_token, "former_value": secret.value}
                credential = _expiring(credential, result.expires_in)
        saved = credentials.save(tx, self._sealer, credential, secret.model_copy(update=changes))
        return result if isinstance(result, Failure) and current else saved.secret.value

    def _lock(self, tx: Tx, known: Opened) -> Opened:
        return credentials.opened(tx, self._sealer, records.lock(tx, Credential, known.credential.id))


def _refresh_of(credential: Credential) -> Refresh:
    assert isinstance(credential.auth, McpOAuth) and credential.auth.refresh
    return credential.auth.refresh


def _expiring(credential: Credential, seconds: float | None) -> Credential:
    now = clock.to_datetime(clock.now())
    auth = credential.auth.model_copy(update={"expires_at": now + timedelta(seconds=seconds) if seconds else None})
    return credential.model_copy(update={"auth": auth, "updated_at": now})


def _in(seconds: float) -> int:
    return clock.now() + int(seconds * clock.SECOND)

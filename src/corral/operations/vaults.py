"""Making, changing and erasing vaults and their credentials.

A vault's record is locked before any of its credentials', so that none is added to a vault that is being archived.
"""

from collections.abc import Sequence
from typing import TypeVar

from corral.domain import clock
from corral.domain.errors import Conflict, Invalid, NotFound
from corral.domain.ids import new_id
from corral.domain.resources.common import patched
from corral.domain.resources.vault_params import CredentialCreate, CredentialUpdate, VaultCreate, VaultUpdate
from corral.domain.resources.vaults import MOST_CREDENTIALS, Credential, CredentialDeleted, Vault, VaultDeleted
from corral.store import Tx, records, secrets
from corral.store.paging import Listing
from corral.vault import Sealer, credentials, splitting

_Named = TypeVar("_Named", Vault, Credential)


def create(tx: Tx, params: VaultCreate) -> Vault:
    now = clock.utcnow()
    return records.put(tx, Vault(id=new_id("vlt"), created_at=now, updated_at=now, **dict(params)))


def update(tx: Tx, vault_id: str, params: VaultUpdate) -> Vault:
    return records.put(tx, _relabelled(records.lock(tx, Vault, vault_id), params))


def archive(tx: Tx, vault_id: str) -> Vault:
    vault = records.archive(tx, Vault, vault_id)
    for credential in list(credentials.active(tx, [vault_id])):
        archive_credential(tx, vault_id, credential.id)
    return vault


def delete(tx: Tx, vault_id: str) -> VaultDeleted:
    vault = records.lock(tx, Vault, vault_id)
    while found := records.page(tx, Credential, Listing(100, include_archived=True), parent_id=vault_id).items:
        for credential in found:
            delete_credential(tx, vault_id, credential.id)
    records.remove(tx, vault)
    return VaultDeleted(id=vault_id, vault_id=vault_id)


def require_usable(tx: Tx, vault_ids: Sequence[str]) -> None:
    for vault_id in vault_ids:
        records.share(tx, Vault, vault_id).require_unarchived()


def create_credential(tx: Tx, sealer: Sealer, vault_id: str, params: CredentialCreate) -> Credential:
    records.lock(tx, Vault, vault_id).require_unarchived("it takes no new credentials")
    auth, secret = splitting.created(params.auth)
    others = list(credentials.active(tx, [vault_id]))
    if clash := next((each for each in others if each.auth.key == auth.key), None):
        raise Conflict(f"This vault already has a credential for {auth.key}. Update or archive {clash.id}.")
    if len(others) >= MOST_CREDENTIALS:
        raise Invalid(f"A vault holds at most {MOST_CREDENTIALS} credentials. Archive one, or use another vault.")
    now = clock.utcnow()
    credential = Credential(
        id=new_id("vcrd"),
        vault_id=vault_id,
        display_name=params.display_name,
        metadata=params.metadata,
        auth=auth,
        created_at=now,
        updated_at=now,
    )
    return credentials.save(tx, sealer, credential, secret).credential


def get_credential(tx: Tx, vault_id: str, credential_id: str) -> Credential:
    return _within(vault_id, records.get(tx, Credential, credential_id))


def update_credential(
    tx: Tx, sealer: Sealer, vault_id: str, credential_id: str, params: CredentialUpdate
) -> Credential:
    credential = _relabelled(_lock_credential(tx, vault_id, credential_id), params)
    if params.auth is None:
        return records.put(tx, credential)
    auth, secret = splitting.updated(credential.auth, credentials.opened(tx, sealer, credential).secret, params.auth)
    return credentials.save(tx, sealer, credential.model_copy(update={"auth": auth}), secret).credential


def archive_credential(tx: Tx, vault_id: str, credential_id: str) -> Credential:
    secrets.erase(tx, _lock_credential(tx, vault_id, credential_id).id)
    return records.archive(tx, Credential, credential_id)


def delete_credential(tx: Tx, vault_id: str, credential_id: str) -> CredentialDeleted:
    records.remove(tx, _lock_credential(tx, vault_id, credential_id))
    secrets.erase(tx, credential_id)
    return CredentialDeleted(id=credential_id, vault_credential_id=credential_id)


def _lock_credential(tx: Tx, vault_id: str, credential_id: str) -> Credential:
    records.share(tx, Vault, vault_id)
    return _within(vault_id, records.lock(tx, Credential, credential_id))


def _within(vault_id: str, credential: Credential) -> Credential:
    if credential.vault_id != vault_id:
        raise NotFound(f"Vault {vault_id[:100]!r} has no credential {credential.id!r}.")
    return credential


def _relabelled(old: _Named, params: VaultUpdate) -> _Named:
    old.require_unarchived("it cannot be changed")
    name, metadata = params.display_name or old.display_name, patched(old.metadata, params.metadata)
    return old.model_copy(update={"display_name": name, "metadata": metadata, "updated_at": clock.utcnow()})

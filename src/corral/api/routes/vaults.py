from typing import Annotated

from fastapi import Query, Response

from corral.api.caller import Who
from corral.api.queries import ResourceQuery, page_of
from corral.api.routing import router
from corral.domain.resources.common import Page
from corral.domain.resources.vault_params import CredentialCreate, CredentialUpdate, VaultCreate, VaultUpdate
from corral.domain.resources.vaults import Credential, CredentialDeleted, CredentialValidation, Vault, VaultDeleted
from corral.operations import vaults
from corral.store import Tx, records

routes = router("/v1/vaults", "Vaults")


@routes.post("", response_model=Vault)
async def create_vault(who: Who, params: VaultCreate) -> Response:
    return await who.commit(lambda tx: vaults.create(tx, params))


@routes.get("", response_model=Page[Vault])
async def list_vaults(who: Who, query: Annotated[ResourceQuery, Query()]) -> Response:
    return await who.show(lambda tx: page_of(records.page(tx, Vault, query.listing())))


@routes.get("/{vault_id}", response_model=Vault)
async def get_vault(who: Who, vault_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, Vault, vault_id))


@routes.post("/{vault_id}", response_model=Vault)
async def update_vault(who: Who, vault_id: str, params: VaultUpdate) -> Response:
    return await who.commit(lambda tx: vaults.update(tx, vault_id, params))


@routes.post("/{vault_id}/archive", response_model=Vault)
async def archive_vault(who: Who, vault_id: str) -> Response:
    return await who.commit(lambda tx: vaults.archive(tx, vault_id))


@routes.delete("/{vault_id}", response_model=VaultDeleted)
async def delete_vault(who: Who, vault_id: str) -> Response:
    return await who.commit(lambda tx: vaults.delete(tx, vault_id))


@routes.post("/{vault_id}/credentials", response_model=Credential)
async def create_credential(who: Who, vault_id: str, params: CredentialCreate) -> Response:
    return await who.commit(lambda tx: vaults.create_credential(tx, who.core.sealer, vault_id, params))


@routes.get("/{vault_id}/credentials", response_model=Page[Credential])
async def list_credentials(who: Who, vault_id: str, query: Annotated[ResourceQuery, Query()]) -> Response:
    def page(tx: Tx) -> Page[Credential]:
        return page_of(records.page(tx, Credential, query.listing(), parent_id=records.get(tx, Vault, vault_id).id))

    return await who.show(page)


@routes.get("/{vault_id}/credentials/{credential_id}", response_model=Credential)
async def get_credential(who: Who, vault_id: str, credential_id: str) -> Response:
    return await who.show(lambda tx: vaults.get_credential(tx, vault_id, credential_id))


@routes.post("/{vault_id}/credentials/{credential_id}", response_model=Credential)
async def update_credential(who: Who, vault_id: str, credential_id: str, params: CredentialUpdate) -> Response:
    return await who.commit(lambda tx: vaults.update_credential(tx, who.core.sealer, vault_id, credential_id, params))


@routes.post("/{vault_id}/credentials/{credential_id}/archive", response_model=Credential)
async def archive_credential(who: Who, vault_id: str, credential_id: str) -> Response:
    return await who.commit(lambda tx: vaults.archive_credential(tx, vault_id, credential_id))


@routes.post("/{vault_id}/credentials/{credential_id}/mcp_oauth_validate", response_model=CredentialValidation)
async def validate_credential(who: Who, vault_id: str, credential_id: str) -> Response:
    credential = await who.read(lambda tx: vaults.get_credential(tx, vault_id, credential_id))
    validation = await who.core.vaults.validate(who.workspace_id, credential)
    return await who.commit(lambda tx: validation)


@routes.delete("/{vault_id}/credentials/{credential_id}", response_model=CredentialDeleted)
async def delete_credential(who: Who, vault_id: str, credential_id: str) -> Response:
    return await who.commit(lambda tx: vaults.delete_credential(tx, vault_id, credential_id))

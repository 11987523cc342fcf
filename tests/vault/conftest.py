from dataclasses import dataclass

import pytest

from corral.domain.resources.vault_params import CredentialCreate, CredentialUpdate, VaultCreate
from corral.net import Network
from corral.net.settings import Egress
from corral.operations import vaults as operations
from corral.store import Store
from corral.vault import Sealer, Vaults
from tests.support.pages import Site
from tests.support.vaults import SERVER


@dataclass
class Keeper:
    """The vaults of one workspace, without a server."""

    store: Store
    sealer: Sealer
    workspace: str = "workspace"

    def __post_init__(self):
        self.vaults = Vaults(self.store, self.sealer, Network(Egress(allow_private=["127.0.0.1/32"])))

    async def add(self, auth):
        def add(tx):
            vault = operations.create(tx, VaultCreate(display_name="vault"))
            return operations.create_credential(tx, self.sealer, vault.id, CredentialCreate(auth=auth))

        return await self.write(add)

    async def update(self, credential, **fields):
        params = CredentialUpdate(auth={"type": credential.auth.type, **fields})
        await self.write(operations.update_credential, self.sealer, credential.vault_id, credential.id, params)

    async def write(self, operation, *arguments):
        return await self.store.write(self.workspace, lambda tx: operation(tx, *arguments))

    async def token(self, *credentials, url=SERVER, rejected=None):
        vault_ids = [credential.vault_id for credential in credentials]
        return await self.vaults.mcp_token(self.workspace, vault_ids, url, rejected=rejected)

    async def secrets(self, credential):
        return await self.vaults.secrets(self.workspace, [credential.vault_id])


@pytest.fixture
async def keeper(store, tmp_path):
    made = Keeper(store, Sealer.load(tmp_path, {}))
    yield made
    await made.vaults.close()


@pytest.fixture
def site():
    with Site() as running:
        yield running

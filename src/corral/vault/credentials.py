"""A credential together with its sealed half."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field

from corral.domain.errors import Invalid
from corral.domain.resources.vaults import MOST_CREDENTIALS, Credential, HttpResponse
from corral.domain.wire import Wire
from corral.store import Tx, records
from corral.store.paging import Listing
from corral.vault.sealing import Sealer


class Failure(Wire):
    """Why a refresh gave no token. It holds no secret."""

    reason: str
    response: HttpResponse | None = None


class Attempt(Wire):
    """A refresh that is under way, or that has just failed. Until its time is up, nobody else starts one."""

    holder: str
    until: int
    failure: Failure | None = None


class Secret(Wire):
    value: str = Field(repr=False)
    """The variable's value, or the bearer token."""
    refresh_token: str | None = Field(None, repr=False)
    client_secret: str | None = Field(None, repr=False)
    former_value: str | None = Field(None, repr=False)
    """What the last refresh replaced. It may still work, and a call that is in flight may echo it."""
    attempt: Attempt | None = None

    def values(self) -> list[str]:
        return [each for each in (self.value, self.refresh_token, self.client_secret, self.former_value) if each]


@dataclass(frozen=True, slots=True)
class Opened:
    credential: Credential
    secret: Secret


def active(tx: Tx, vault_ids: Sequence[str]) -> Iterator[Credential]:
    """In the order of the vaults, since the first that matches wins."""
    for vault_id in vault_ids:
        yield from records.page(tx, Credential, Listing(MOST_CREDENTIALS, order="asc"), parent_id=vault_id).items


def opened(tx: Tx, sealer: Sealer, credential: Credential) -> Opened:
    if (plain := sealer.recall(tx, credential.id)) is None:
        raise Invalid(f"Credential {credential.id} is archived, and its secret was erased.")
    return Opened(credential, Secret.model_validate_json(plain))


def save(tx: Tx, sealer: Sealer, credential: Credential, secret: Secret) -> Opened:
    """The caller holds the lock on the credential's record, which also guards its secret."""
    sealer.keep(tx, credential.id, secret.model_dump_json(exclude_none=True).encode())
    return Opened(records.put(tx, credential), secret)

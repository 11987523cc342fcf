"""Vaults and their credentials, as they are stored and shown. Nothing here has a field for a secret."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import Field

from corral.domain.resources.common import Record
from corral.domain.resources.hosts import HostPattern
from corral.domain.wire import Wire

MOST_CREDENTIALS = 20

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def server_key(url: str) -> str:
    """The form in which two spellings of one MCP server's URL are equal."""
    parts = urlsplit(url)
    host = parts.netloc.lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    return parts._replace(netloc=host, path=parts.path.rstrip("/")).geturl()


class Vault(Record):
    kind: ClassVar[str] = "vault"

    type: Literal["vault"] = "vault"
    display_name: str
    metadata: dict[str, str]


class AnyHost(Wire):
    type: Literal["unrestricted"]


class SomeHosts(Wire):
    type: Literal["limited"]
    allowed_hosts: Annotated[list[HostPattern], Field(max_length=16)]


Networking = Annotated[AnyHost | SomeHosts, Field(discriminator="type")]


class InjectionLocation(Wire):
    header: bool = False
    body: bool = False


class EnvironmentVariable(Wire):
    type: Literal["environment_variable"] = "environment_variable"
    secret_name: str
    networking: Networking
    injection_location: InjectionLocation

    @property
    def key(self) -> str:
        return self.secret_name


class _ForMcpServer(Wire):
    mcp_server_url: str

    @property
    def key(self) -> str:
        return server_key(self.mcp_server_url)


class StaticBearer(_ForMcpServer):
    type: Literal["static_bearer"] = "static_bearer"


class ClientAuth(Wire):
    type: Literal["none", "client_secret_basic", "client_secret_post"]


class Refresh(Wire):
    client_id: str
    token_endpoint: str
    token_endpoint_auth: ClientAuth
    resource: str | None = None
    scope: str | None = None


class McpOAuth(_ForMcpServer):
    type: Literal["mcp_oauth"] = "mcp_oauth"
    expires_at: datetime | None = None
    refresh: Refresh | None = None


Auth = Annotated[EnvironmentVariable | StaticBearer | McpOAuth, Field(discriminator="type")]


class Credential(Record):
    kind: ClassVar[str] = "vault_credential"

    type: Literal["vault_credential"] = "vault_credential"
    vault_id: str
    display_name: str | None
    metadata: dict[str, str]
    auth: Auth

    @property
    def parent_id(self) -> str:
        return self.vault_id


class VaultDeleted(Wire):
    type: Literal["vault_deleted"] = "vault_deleted"
    id: str
    vault_id: str


class CredentialDeleted(Wire):
    type: Literal["vault_credential_deleted"] = "vault_credential_deleted"
    id: str
    vault_credential_id: str


class HttpResponse(Wire):
    """What another server said, with the secrets taken out."""

    status_code: int
    content_type: str
    body: str
    body_truncated: bool


class FailedProbe(Wire):
    method: str
    http_response: HttpResponse | None = None


class RefreshReport(Wire):
    status: Literal["succeeded", "failed", "connect_error", "no_refresh_token"]
    http_response: HttpResponse | None = None


Validity = Literal["valid", "invalid", "unknown"]


class CredentialValidation(Wire):
    type: Literal["vault_credential_validation"] = "vault_credential_validation"
    vault_id: str
    credential_id: str
    validated_at: datetime
    status: Validity
    has_refresh_token: bool
    mcp_probe: FailedProbe | None
    refresh: RefreshReport | None

"""The requests that make and change vaults and credentials. Secrets are kept out of each model's repr."""

import re
from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints

from corral.domain import clock
from corral.domain.resources.common import Metadata, MetadataPatch
from corral.domain.resources.vaults import InjectionLocation, Networking
from corral.domain.wire import Wire

LONGEST_SECRET = 16_384

_SANDBOX_VARIABLES = re.compile(
    r"PATH|HOME|PWD|SHELL|USER|LANG|TERM|IFS|BASH_ENV|LD_PRELOAD|LD_LIBRARY_PATH|NODE_OPTIONS|JAVA_TOOL_OPTIONS"
    r"|SSL_CERT_FILE|PIP_CERT|GIT_SSL_CAINFO|NODE_EXTRA_CA_CERTS|(CURL|REQUESTS)_CA_BUNDLE|(?i:(https?|all|no)_proxy)"
)


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise ValueError("must be an http or https URL")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user name or password, because responses show it")
    return url


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of an environment variable: letters, digits and _, with no digit first")
    if _SANDBOX_VARIABLES.fullmatch(name):
        raise ValueError(f"the sandbox needs {name} for itself")
    return name


def fits_a_header(token: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("must be ASCII with no spaces or line breaks, because it is sent in a header")
    return token


def _ahead(moment: datetime) -> datetime:
    if clock.to_micros(moment) <= clock.now():
        raise ValueError("must be in the future")
    return moment


DisplayName = Annotated[str, StringConstraints(min_length=1, max_length=255)]
_Url = Annotated[str, StringConstraints(max_length=2048), AfterValidator(_http_url)]
_Text = Annotated[str, StringConstraints(max_length=2048)]
_Secret = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_SECRET)]
_Bearer = Annotated[_Secret, AfterValidator(fits_a_header)]
_Expiry = Annotated[AwareDatetime, AfterValidator(_ahead)]


class VaultCreate(Wire):
    display_name: DisplayName
    metadata: Metadata = Field(default_factory=dict)


class VaultUpdate(Wire):
    display_name: DisplayName | None = None
    metadata: MetadataPatch | None = None


class VariableCreate(Wire):
    type: Literal["environment_variable"]
    secret_name: Annotated[str, StringConstraints(max_length=255), AfterValidator(_variable_name)]
    secret_value: _Secret = Field(repr=False)
    networking: Networking
    injection_location: InjectionLocation = InjectionLocation(header=True, body=True)


class VariableUpdate(Wire):
    type: Literal["environment_variable"]
    secret_value: _Secret | None = Field(None, repr=False)
    networking: Networking | None = None
    injection_location: InjectionLocation = InjectionLocation()
    """Only the keys that the request has are changed."""


class BearerCreate(Wire):
    type: Literal["static_bearer"]
    mcp_server_url: _Url
    token: _Bearer = Field(repr=False)


class BearerUpdate(Wire):
    type: Literal["static_bearer"]
    token: _Bearer | None = Field(None, repr=False)


class PublicClient(Wire):
    type: Literal["none"]


class ClientSecret(Wire):
    type: Literal["client_secret_basic", "client_secret_post"]
    client_secret: _Secret = Field(repr=False)


class ClientSecretUpdate(Wire):
    type: Literal["client_secret_basic", "client_secret_post"]
    client_secret: _Secret | None = Field(None, repr=False)


class RefreshCreate(Wire):
    client_id: Annotated[_Text, StringConstraints(min_length=1)]
    refresh_token: _Secret = Field(repr=False)
    token_endpoint: _Url
    token_endpoint_auth: Annotated[PublicClient | ClientSecret, Field(discriminator="type")]
    resource: _Text | None = None
    scope: _Text | None = None


class RefreshUpdate(Wire):
    refresh_token: _Secret | None = Field(None, repr=False)
    scope: _Text | None = None
    token_endpoint_auth: ClientSecretUpdate | None = None


class OAuthCreate(Wire):
    type: Literal["mcp_oauth"]
    mcp_server_url: _Url
    access_token: _Bearer = Field(repr=False)
    expires_at: _Expiry | None = None
    refresh: RefreshCreate | None = None


class OAuthUpdate(Wire):
    type: Literal["mcp_oauth"]
    access_token: _Bearer | None = Field(None, repr=False)
    expires_at: _Expiry | None = None
    refresh: RefreshUpdate | None = None


AuthCreate = Annotated[VariableCreate | BearerCreate | OAuthCreate, Field(discriminator="type")]
AuthUpdate = Annotated[VariableUpdate | BearerUpdate | OAuthUpdate, Field(discriminator="type")]


class CredentialCreate(Wire):
    auth: AuthCreate
    display_name: Annotated[str, StringConstraints(max_length=255)] | None = None
    metadata: Metadata = Field(default_factory=dict)


class CredentialUpdate(VaultUpdate):
    auth: AuthUpdate | None = None

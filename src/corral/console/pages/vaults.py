"""Vaults and their credentials. The API returns no secret, so no page can show one."""

from corral.console.fields import METADATA, Field
from corral.console.resources import Resource
from corral.console.visit import Visit
from corral.domain.json import JsonObject

_KINDS = {
    "environment_variable": "Environment variable",
    "static_bearer": "Bearer token for an MCP server",
    "mcp_oauth": "OAuth for an MCP server",
}
_REACH = {"limited": "Only the hosts below", "unrestricted": "Any host that the environment allows"}
_CLIENT_AUTH = {
    "": "No refresh",
    "none": "Public client",
    "client_secret_basic": "Secret in a header",
    "client_secret_post": "Secret in the body",
}

_VARIABLE, _BEARER, _OAUTH = ({"auth.type": (kind,)} for kind in _KINDS)
_MCP = {"auth.type": ("static_bearer", "mcp_oauth")}
_METHOD = "auth.refresh.token_endpoint_auth.type"
_REFRESHED = _OAUTH | {_METHOD: tuple(_CLIENT_AUTH)[1:]}
_CONFIDENTIAL = _OAUTH | {_METHOD: tuple(_CLIENT_AUTH)[2:]}


async def _credentials(visit: Visit, vault: JsonObject) -> JsonObject:
    return {"credentials": await visit.api.all(f"/v1/vaults/{vault['id']}/credentials"), "kinds": _KINDS}


def _fit_for_an_update(body: JsonObject) -> JsonObject:
    """An update keeps a scope that it leaves out, and cannot name a public client, which has nothing to change."""
    if (refresh := body.get("auth", {}).get("refresh")) and "client_id" not in refresh:
        refresh.setdefault("scope", "")
        if refresh.get("token_endpoint_auth") == {"type": "none"}:
            del refresh["token_endpoint_auth"]
    return body


VAULTS = Resource(
    "/vaults",
    "vault",
    template="vaults",
    symbol="vaults",
    title="Vaults",
    purpose="A vault holds secrets that agents use without seeing them. Nobody can read one back.",
    headings=("Created",),
    more=_credentials,
    fields=(Field("display_name", "Name", required=True, example="production"), METADATA),
)

CREDENTIALS = Resource(
    "/vaults/{vault_id}/credentials",
    "credential",
    template="vaults",
    symbol="vaults",
    title="Vault",
    purpose="The sandbox gets a placeholder. The secret takes its place on the way out, to the hosts that you name.",
    verbs=("create", "edit", "delete"),
    name_of=lambda each: each["auth"].get("secret_name") or each["auth"]["mcp_server_url"],
    complete=_fit_for_an_update,
    fields=(
        Field("auth.type", "Kind", "choice", options=_KINDS, default="environment_variable", fixed=True),
        Field("display_name", "Name"),
        Field("auth.secret_name", "Variable", when=_VARIABLE, required=True, fixed=True, example="GITHUB_TOKEN"),
        Field("auth.secret_value", "Secret", "secret", when=_VARIABLE, required=True),
        Field("auth.networking.type", "May be sent to", "choice", when=_VARIABLE, options=_REACH, default="limited"),
        Field(
            "auth.networking.allowed_hosts",
            "Hosts",
            "lines",
            when=_VARIABLE | {"auth.networking.type": ("limited",)},
            required=True,
            example="api.github.com",
            hint="One on each line.",
        ),
        Field("auth.injection_location.header", "In headers", "flag", when=_VARIABLE, default="on"),
        Field("auth.injection_location.body", "In bodies", "flag", when=_VARIABLE),
        Field("auth.mcp_server_url", "MCP server's URL", when=_MCP, required=True, fixed=True),
        Field("auth.token", "Token", "secret", when=_BEARER, required=True),
        Field("auth.access_token", "Access token", "secret", when=_OAUTH, required=True),
        Field(_METHOD, "Refresh", "choice", when=_OAUTH, options=_CLIENT_AUTH, fixed=True),
        Field("auth.refresh.token_endpoint", "Token endpoint", when=_REFRESHED, required=True, fixed=True),
        Field("auth.refresh.client_id", "Client id", when=_REFRESHED, required=True, fixed=True),
        Field(
            "auth.refresh.token_endpoint_auth.client_secret",
            "Client secret",
            "secret",
            when=_CONFIDENTIAL,
            required=True,
        ),
        Field("auth.refresh.refresh_token", "Refresh token", "secret", when=_REFRESHED, required=True),
        Field("auth.refresh.scope", "Scope", when=_REFRESHED),
        METADATA,
    ),
)

pages = [*VAULTS.pages(), *CREDENTIALS.pages()]

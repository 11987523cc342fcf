"""Parts a request's `auth` into the half that is shown and the half that is sealed."""

from typing import TypeVar, assert_never

from corral.domain.errors import Invalid
from corral.domain.resources import vault_params as params
from corral.domain.resources.vaults import (
    Auth,
    ClientAuth,
    EnvironmentVariable,
    InjectionLocation,
    McpOAuth,
    Refresh,
    StaticBearer,
)
from corral.domain.wire import Wire
from corral.vault.credentials import Secret

W = TypeVar("W", bound=Wire)


def created(given: params.AuthCreate) -> tuple[Auth, Secret]:
    match given:
        case params.VariableCreate():
            where = _somewhere(given.injection_location)
            auth = EnvironmentVariable(
                secret_name=given.secret_name, networking=given.networking, injection_location=where
            )
            return auth, Secret(value=given.secret_value)
        case params.BearerCreate():
            return StaticBearer(mcp_server_url=given.mcp_server_url), Secret(value=given.token)
        case params.OAuthCreate():
            return _created_oauth(given)
    assert_never(given)


def updated(auth: Auth, secret: Secret, given: params.AuthUpdate) -> tuple[Auth, Secret]:
    match auth, given:
        case EnvironmentVariable() as variable, params.VariableUpdate() as new:
            where = _with(variable.injection_location, **new.injection_location.model_dump(exclude_unset=True))
            variable = _with(variable, networking=new.networking, injection_location=_somewhere(where))
            return variable, _with(secret, value=new.secret_value)
        case StaticBearer(), params.BearerUpdate() as new_bearer:
            return auth, _with(secret, value=new_bearer.token)
        case McpOAuth() as oauth, params.OAuthUpdate() as new_oauth:
            return _updated_oauth(oauth, secret, new_oauth)
    raise Invalid(f"auth.type: this credential is of type {auth.type}, which cannot change")


def _created_oauth(given: params.OAuthCreate) -> tuple[Auth, Secret]:
    auth = McpOAuth(mcp_server_url=given.mcp_server_url, expires_at=given.expires_at)
    if given.refresh is None:
        return auth, Secret(value=given.access_token)
    client = given.refresh.token_endpoint_auth
    refresh = Refresh(
        client_id=given.refresh.client_id,
        token_endpoint=given.refresh.token_endpoint,
        token_endpoint_auth=ClientAuth(type=client.type),
        resource=given.refresh.resource,
        scope=given.refresh.scope or None,
    )
    secret = Secret(
        value=given.access_token,
        refresh_token=given.refresh.refresh_token,
        client_secret=client.client_secret if isinstance(client, params.ClientSecret) else None,
    )
    return _with(auth, refresh=refresh), secret


def _updated_oauth(auth: McpOAuth, secret: Secret, given: params.OAuthUpdate) -> tuple[Auth, Secret]:
    if "expires_at" in given.model_fields_set:
        auth = auth.model_copy(update={"expires_at": given.expires_at})
    if secret.attempt and secret.attempt.failure:  # The update may be the cure.
        secret = secret.model_copy(update={"attempt": None})
    secret = _with(secret, value=given.access_token)
    if given.refresh is None:
        return auth, secret
    if (refresh := auth.refresh) is None:
        raise Invalid("auth.refresh: this credential was made without one. Make a new credential to add it.")
    if client := given.refresh.token_endpoint_auth:
        if refresh.token_endpoint_auth.type == "none":
            raise Invalid("auth.refresh.token_endpoint_auth: this credential is of type none, which cannot change")
        secret = _with(secret, client_secret=client.client_secret)
    if given.refresh.scope is not None:
        refresh = refresh.model_copy(update={"scope": given.refresh.scope or None})
    return _with(auth, refresh=refresh), _with(secret, refresh_token=given.refresh.refresh_token)


def _somewhere(where: InjectionLocation) -> InjectionLocation:
    if not (where.header or where.body):
        raise Invalid("auth.injection_location: header or body must be true")
    return where


def _with(model: W, **changes: object) -> W:
    """None keeps the old value."""
    return model.model_copy(update={name: value for name, value in changes.items() if value is not None})

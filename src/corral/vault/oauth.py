"""One exchange of a refresh token at a token endpoint (RFC 6749, section 6)."""

from __future__ import annotations

import asyncio
import base64
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote_plus

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from corral.domain.resources.vault_params import fits_a_header
from corral.domain.resources.vaults import Refresh
from corral.domain.wire import explain
from corral.egress import Scrubber
from corral.net import Network
from corral.vault.credentials import Failure, Secret
from corral.vault.replies import beginning, quoted, trouble

if TYPE_CHECKING:
    import httpx2

SECONDS = 20


class Tokens(BaseModel):
    access_token: Annotated[str, AfterValidator(fits_a_header)] = Field(repr=False)
    refresh_token: str | None = Field(None, repr=False)
    expires_in: Annotated[float, Field(ge=0, lt=10**11)] | None = None


async def exchange(network: Network, refresh: Refresh, secret: Secret) -> Tokens | Failure:
    form = {
        "grant_type": "refresh_token",
        "refresh_token": secret.refresh_token,
        "scope": refresh.scope,
        "resource": refresh.resource,
    }
    headers, hidden = {"accept": "application/json"}, secret.values()
    if refresh.token_endpoint_auth.type == "client_secret_basic":
        pair = f"{quote_plus(refresh.client_id)}:{quote_plus(secret.client_secret or '')}"
        hidden.append(basic := base64.b64encode(pair.encode()).decode())
        headers["authorization"] = f"Basic {basic}"
    else:
        form |= {"client_id": refresh.client_id, "client_secret": secret.client_secret}
    given = {name: value for name, value in form.items() if value}
    try:
        async with (
            asyncio.timeout(SECONDS),
            network.client(public_http=False, timeout=None) as client,
            client.stream("POST", refresh.token_endpoint, data=given, headers=headers) as response,
        ):
            body = await beginning(response)
    except trouble() as error:
        return Failure(reason=Scrubber(hidden).text(f"its token endpoint gave no answer: {str(error) or 'timed out'}"))
    return _read(response, body, hidden)


def _read(response: httpx2.Response, body: bytes, hidden: list[str]) -> Tokens | Failure:
    if not response.is_success:
        said = quoted(response, body, hidden)
        return Failure(reason=f"its token endpoint answered {said.status_code}: {said.body[:300]}", response=said)
    try:
        return Tokens.model_validate_json(body)
    except ValidationError as error:
        # This body may hold new tokens. They are unknown to us, so they cannot be scrubbed.
        said = quoted(response, b"", hidden).model_copy(update={"body_truncated": True})
        return Failure(reason=f"its token endpoint gave no usable token ({explain(error.errors())})", response=said)

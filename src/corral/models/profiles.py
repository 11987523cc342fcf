"""Works out a model's profile. Later sources win: genai-prices, catalog.toml, the backend, corral.toml."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote

from corral.domain.json import JsonObject
from corral.domain.profile import Profile
from corral.models import ollama
from corral.models.exchange import ModelError
from corral.models.pricing import published
from corral.models.routing import Route

if TYPE_CHECKING:
    from corral.models.connection import Connection

_UNKNOWN_WINDOW = 32_768
_UNKNOWN_OUTPUT = 8192


async def resolve(route: Route, name: str, connection: "Connection") -> Profile:
    provider, configured = connection.provider, route.configured
    known = route.shipped
    if route.provider in ("ollama", "local"):
        found = await (ollama.describe(connection, name) if route.provider == "ollama" else _listing(connection, name))
        # No setting makes a window larger than the one that the backend has loaded.
        windows = [fields["context_window"] for fields in (found, configured) if "context_window" in fields]
        fields = known | found | configured | ({"context_window": min(windows)} if windows else {})
    else:
        if not configured.keys() >= {"context_window", "price"}:
            known = await asyncio.to_thread(published, name, provider.base_url) | known
        if "price" in configured:
            known.pop("fast_price", None)
        if "context_window" not in configured and not (provider.is_vendor and "context_window" in known):
            known |= await _listing(connection, name)
        fields = known | configured
    window = fields.get("context_window", _UNKNOWN_WINDOW)
    output = configured.get("max_output_tokens", window)
    if output >= window:
        output = max(1, min(known.get("max_output_tokens", _UNKNOWN_OUTPUT), window // 4))
    sizes = {"context_window": window, "max_output_tokens": output}
    return Profile.model_validate({"short_prompt": window <= 8192, **fields, **sizes, "id": route.id, "name": name})


async def _listing(connection: "Connection", name: str) -> JsonObject:
    """The window that a provider's list of models gives, in any of the forms that servers use."""
    anthropic = connection.provider.protocol == "anthropic"
    try:
        answer = await connection.call(f"/v1/models/{quote(name, safe='')}" if anthropic else "/models")
    except ModelError as error:
        if error.retryable:
            raise
        return {}  # Many gateways have no such list.
    with suppress(LookupError, TypeError, AttributeError):
        models = [answer] if anthropic else answer["data"]
        # llama.cpp has one model, which it names after its file and serves under any name.
        match models[0] if len(models) == 1 else {model["id"]: model for model in models}[name]:
            case (
                {"max_input_tokens": int(window)}
                | {"max_model_len": int(window)}
                | {"context_length": int(window)}
                | {"context_window": int(window)}
                | {"meta": {"n_ctx": int(window)}}
            ) if window > 0:
                return {"context_window": window}
    return {}

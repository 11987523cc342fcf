"""What Ollama's own API says about a model. Its OpenAI-compatible one can neither tell nor set the window."""

from typing import TYPE_CHECKING

from corral.domain.json import JsonObject
from corral.models.exchange import ModelError

if TYPE_CHECKING:
    from corral.models.connection import Connection

_LOAD_SECONDS = 600
_SMALLEST_DEFAULT_WINDOW = 2048


async def describe(connection: "Connection", name: str) -> JsonObject:
    api = connection.provider.base_url.removesuffix("/v1") + "/api"
    try:
        shown = await connection.call(f"{api}/show", {"model": name})
    except ModelError as error:
        advice = "Is `ollama serve` running?" if error.retryable else f"`ollama pull {name}` downloads the model."
        raise ModelError(f"{error.message} {advice}", error.kind, retryable=error.retryable) from None
    if shown.get("remote_host"):
        raise ModelError(f"{name} runs in Ollama's cloud. Add that as a provider in corral.toml.", "rejected")
    # The window depends on the server's settings and memory, so only a loaded model has one. No prompt loads it.
    await connection.call(f"{api}/generate", {"model": name, "stream": False}, seconds=_LOAD_SECONDS)
    loaded = (await connection.call(f"{api}/ps")).get("models") or []
    names = (name.lower(), f"{name.lower()}:latest")
    window = next((model.get("context_length") for model in loaded if model.get("name", "").lower() in names), None)
    return {
        "context_window": window or _SMALLEST_DEFAULT_WINDOW,
        "images": "vision" in (shown.get("capabilities") or ()),
    }

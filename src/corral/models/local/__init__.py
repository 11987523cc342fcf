"""Models that run on this machine's CPU, in llama.cpp's server. They need the `local` extra."""

from corral.models.local.weights import obtain
from corral.models.routing import configured_route
from corral.models.settings import ModelSettings

__all__ = ["is_local", "prepare"]


def is_local(model_id: str, settings: ModelSettings) -> bool:
    route = configured_route(model_id, settings)
    return route is not None and route.provider == "local"


def prepare(model_id: str, settings: ModelSettings) -> None:
    """Downloads and converts a local model once, with progress on stderr, and lets servers of this user run it.

    It blocks, does nothing for other models, and raises Misconfigured if the model cannot be had.
    """
    route = configured_route(model_id, settings)
    if route and route.provider == "local":
        obtain(route.name)

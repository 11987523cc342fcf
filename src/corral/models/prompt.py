"""A request made fit for any provider. Protocols only translate it."""

from collections.abc import Mapping
from dataclasses import dataclass

from corral.domain.messages import ToolSpec
from corral.models.exchange import ModelRequest
from corral.models.history import Turn, tidy
from corral.models.media import Attachment, MediaFitter
from corral.models.tools import alias, portable


@dataclass(frozen=True, slots=True)
class Prompt:
    request: ModelRequest
    model: str
    """The provider's name for it."""
    origin: str
    """What marks thinking as this model's."""
    tools: list[ToolSpec]
    real_names: Mapping[str, str]
    """The tools' own names, by the names that the model sees."""
    turns: list[Turn]
    attachments: Mapping[str, Attachment]
    """By digest, for each `Media` part in `turns`."""


async def build(request: ModelRequest, model: str, origin: str, media: MediaFitter) -> Prompt:
    tools: dict[str, ToolSpec] = {}
    for tool in request.tools:
        tools.setdefault(alias(tool.name), tool)
    turns = tidy(request.messages, origin)
    attachments = await media.fit(turns, request)
    real_names = {name: tool.name for name, tool in tools.items()}
    return Prompt(request, model, origin, [portable(tool) for tool in tools.values()], real_names, turns, attachments)

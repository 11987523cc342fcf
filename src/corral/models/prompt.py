"""A request made fit for any provider. Protocols only translate it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from orjson import Fragment

from corral.domain.json import JsonObject, dumps
from corral.domain.messages import ToolSpec
from corral.models.exchange import ModelRequest
from corral.models.history import History, Turn
from corral.models.lru import Lru
from corral.models.media import Attachment, MediaFitter
from corral.models.tools import alias, portable

_CACHED_HISTORY_BYTES = 128 << 20
"""Threads come round in turn, so once those at work outgrow this, nearly every request misses."""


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

    def encode(self, turns: list[Turn], translate: Callable[[Turn, "Prompt"], Iterable[JsonObject]]) -> list[Fragment]:
        """Each turn is translated once. Doing it again at every step would cost more than sending the request."""
        encoded: list[Fragment] = []
        for turn in turns:
            if turn.encoded is None:
                # The copy lets go of orjson's buffer, which is larger than its contents.
                turn.encoded = [Fragment(bytes(memoryview(dumps(item)))) for item in translate(turn, self)]
            encoded += turn.encoded
        return encoded


class Prompts:
    """Builds prompts, and remembers the work done for recent threads. What it remembers never changes a result."""

    def __init__(self) -> None:
        self._histories = Lru[History](_CACHED_HISTORY_BYTES)
        self._media = MediaFitter()

    async def build(self, request: ModelRequest, model: str, origin: str) -> Prompt:
        history = self._histories.get(key := (request.cache_key, origin))
        if history is None or not history.leads_to(request.messages):
            history = History(origin)
        turns = history.advance(request.messages)
        self._histories.put(key, history, history.size)
        turns, attachments = await self._media.fit(turns, request)
        tools: dict[str, ToolSpec] = {}
        for tool in request.tools:
            tools.setdefault(alias(tool.name), tool)
        real_names = {name: tool.name for name, tool in tools.items()}
        return Prompt(request, model, origin, list(map(portable, tools.values())), real_names, turns, attachments)

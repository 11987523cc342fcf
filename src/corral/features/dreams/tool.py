"""What the dreamer's tools have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Generic, TypeVar

from pydantic import Field

from corral.api.core import Core
from corral.brain.typed_tool import arguments
from corral.context import budget, tokens
from corral.domain.calls import Conduct, Recovery
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject
from corral.domain.messages import ToolSpec
from corral.domain.wire import Wire
from corral.features.dreams.dreamer import dream_id_of
from corral.features.dreams.models import StoredDream
from corral.ports import Call, Outcome, Tool
from corral.store import Tx, records

W = TypeVar("W", bound=Wire)
P = TypeVar("P")

Position = Annotated[int, Field(ge=0, lt=2**62, description="To go on, as the last result says.")]

_FOOTER_TOKENS = 70


@dataclass(frozen=True, slots=True)
class Occasion:
    dream: StoredDream
    room: int
    """The tokens of a result that enter the context uncut."""
    memo: JsonObject


class DreamTool(Tool, Generic[W]):
    """Its docstring is what the model reads."""

    name: ClassVar[str]
    shape: type[W]
    conduct = Conduct(recovery=Recovery.REPEATABLE)

    def __init__(self, core: Core) -> None:
        self.core = core

    @cached_property
    def spec(self) -> ToolSpec:  # type: ignore[override]
        schema = self.shape.model_json_schema()
        fields = {name: _without(field, "title") for name, field in schema["properties"].items()}
        return ToolSpec(
            self.name, " ".join((self.__doc__ or "").split()), _without(schema, "title") | {"properties": fields}
        )

    async def run(self, call: Call) -> Outcome:
        given = arguments(call, self.shape)
        scope, transcript = call.scope, self.core.pictures.current(call.scope)
        assert transcript.setup and transcript.open_step, "a tool runs within a step"
        limit = budget.result_limit(transcript.setup.budget)
        room = max(min(limit, 2 * limit // len(transcript.open_step.calls)) - _FOOTER_TOKENS, _FOOTER_TOKENS)
        dream = await self.core.store.read(
            scope.workspace_id, lambda tx: live(tx, dream_id_of(scope.session_agent), call)
        )
        return await self.answer(scope.workspace_id, Occasion(dream, room, call.memo), given)

    @abstractmethod
    async def answer(self, workspace_id: str, now: Occasion, given: W) -> Outcome: ...


class StoreTool(DreamTool[W]):
    """One that needs only to read the database. What it writes is its outcome's effect."""

    async def answer(self, workspace_id: str, now: Occasion, given: W) -> Outcome:
        return await self.core.store.read(workspace_id, lambda tx: self.work(tx, now, given))

    @abstractmethod
    def work(self, tx: Tx, now: Occasion, given: W) -> Outcome: ...


def live(tx: Tx, dream_id: str, call: Call) -> StoredDream:
    """A fork of a dream's session has its agent, but is not the dream."""
    dream = records.get(tx, StoredDream, dream_id)
    if dream.status != "running" or dream.session_id != call.scope.session_id:
        raise Invalid(f"The dream {dream.id} is not running in this session.")
    return dream


def listing(items: Iterable[tuple[P, str]], room: int, way_on: Callable[[P], str]) -> str:
    """As many items as fit, and then how to go on. Each comes with the place from which to continue after it."""
    shown: list[str] = []
    places: list[P] = []
    for place, text in items:
        size = tokens.of_text(text) + 1
        if places and size > room:
            return "\n".join([*shown, f"[There is more: {way_on(places[-1])}]"])
        shown.append(tokens.head(text, room))
        places.append(place)
        room -= size
    return "\n".join([*shown, "[The end.]"])


def excerpt(text: str, offset: int, room: int) -> str:
    if offset >= len(text) > 0:
        raise Invalid(f"offset: the text has only {len(text):,} characters.")
    piece = tokens.head(text[offset:], room)
    if (end := offset + len(piece)) < len(text):
        return f"{piece}\n[{len(text) - end:,} more characters: call again with offset {end}]"
    return piece or "[It is empty.]"


def _without(schema: JsonObject, key: str) -> JsonObject:
    return {name: value for name, value in schema.items() if name != key}

import asyncio
import re
from contextlib import suppress
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field

from corral.brain.pictures import Pictures
from corral.brain.typed_tool import arguments
from corral.domain import json
from corral.domain.errors import NotFound
from corral.domain.wire import Wire
from corral.features.context_tools.base import ContextTool
from corral.features.context_tools.pages import Section, page
from corral.features.context_tools.reach import Source, room_for_result, sources
from corral.features.context_tools.reading import Reader
from corral.ports import Call, Outcome
from corral.store import Store, Tx

MOST_NEIGHBOURS = 50

Neighbours = Annotated[int, Field(ge=0, le=MOST_NEIGHBOURS)]


class Place(Wire):
    # Models copy ids together with the brackets or quotes around them.
    event_id: Annotated[str, AfterValidator(lambda given: re.sub(r"\W", "", given[:200]))]
    before: Neighbours = 0
    after: Neighbours = 0
    offset: Annotated[int, Field(ge=0)] = 0


class Recall(ContextTool):
    name = "recall"
    summary = "Show an earlier event whole, by its id."
    details = "before and after add that many neighbouring events. offset goes on through a long one."
    shape = Place

    def __init__(self, pictures: Pictures, store: Store) -> None:
        super().__init__(pictures)
        self._store = store

    async def run(self, call: Call) -> Outcome:
        scope, place = call.scope, arguments(call, Place)

        def way_on(offset: int) -> str:
            return f"recall {json.text(place.model_dump(exclude_defaults=True) | {'offset': offset})}"

        async for source in sources(self._store, self.pictures, scope):
            with suppress(NotFound):
                if sections := await self._store.read(scope.workspace_id, partial(_read, source=source, place=place)):
                    room = room_for_result(self.pictures.current(scope))
                    return Outcome(await asyncio.to_thread(page, sections, place.offset, room, way_on))
        searching = ", or find the event with search_log" if "search_log" in scope.agent.context_tools else ""
        return Outcome.error(
            f"There is no event {place.event_id!r} in this session, or in one that handed off to it and still exists. "
            f"Copy a whole id that starts with sevt_{searching}."
        )


def _read(tx: Tx, source: Source, place: Place) -> list[Section] | None:
    return Reader(tx, source).around(place.event_id, place.before, place.after)

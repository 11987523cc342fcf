from contextlib import suppress

from corral.brain.pictures import Pictures
from corral.brain.typed_tool import arguments
from corral.context import tokens
from corral.domain.errors import NotFound
from corral.domain.wire import Wire
from corral.features.context_tools.base import ContextTool
from corral.features.context_tools.reach import room_for_result, sources
from corral.ports import Call, Outcome
from corral.search import Hit, LogSearch
from corral.store import Store

HITS = 8

_NEAR_THE_START = 2000
_NOTHING = "Nothing in the log matches. Try other words: they are matched whole, in any case."
_ADVICE = "recall shows an event whole, or from an offset."
_FRAMING_TOKENS = 30


class Wanted(Wire):
    query: str


class SearchLog(ContextTool):
    name = "search_log"
    summary = "Search this session's whole history, even what has left your context."
    details = "Give words, an identifier, a path or an error text. Hits have event ids for recall."
    shape = Wanted

    def __init__(self, pictures: Pictures, store: Store, search: LogSearch) -> None:
        super().__init__(pictures)
        self._store, self._search = store, search

    async def run(self, call: Call) -> Outcome:
        scope, query = call.scope, arguments(call, Wanted).query
        found: list[tuple[int, Hit]] = []
        async for source in sources(self._store, self.pictures, scope):
            with suppress(NotFound):
                where = scope.workspace_id, source.session_id
                hits = await self._search.find(
                    *where, query, limit=HITS, hidden=source.hidden, thread_id=source.thread_id
                )
                found += enumerate(hits)
        # Scores from different logs cannot be compared, so their rankings take turns.
        found.sort(key=lambda ranked: (not ranked[1].exact, ranked[0]))
        shown, room = list[str](), room_for_result(self.pictures.current(scope)) - _FRAMING_TOKENS
        for _, hit in found[:HITS]:
            offset = f", offset {hit.offset}" if hit.offset > _NEAR_THE_START else ""
            text = f"[{hit.event_id} {hit.type}{offset}]\n{hit.passage}\n\n"
            if (room := room - tokens.of_text(text) - 1) < 0 and shown:
                break
            shown.append(text)
        return Outcome.text("".join([*shown, _ADVICE]) if shown else _NOTHING)

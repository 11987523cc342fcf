"""Meets what a projection needs, and returns the answer as events to log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from corral.brain.faults import describe
from corral.brain.pictures import Picture
from corral.brain.summariser import Summariser
from corral.context import Transcript, handoff
from corral.context.handoff import Summary
from corral.context.needs import Cut, Log, Search
from corral.context.projection import on_request
from corral.domain.events import Event
from corral.domain.scope import Scope
from corral.search import LogSearch

HITS = 30


class ChangedFiles(Protocol):
    async def __call__(
        self, workspace_id: str, session_id: str, *, since: str | None = None, until: str | None = None
    ) -> Sequence[str]: ...


@dataclass(frozen=True, slots=True)
class Collector:
    summariser: Summariser
    search: LogSearch
    changed_files: ChangedFiles

    async def meet(self, need: Log | Cut | Search, scope: Scope, transcript: Transcript) -> list[Event]:
        if isinstance(need, Log):
            return list(need.events)
        if isinstance(need, Cut):
            return await self._cut(need, scope, transcript)
        hits = await self.search.find(
            scope.workspace_id, scope.session_id, need.query, limit=HITS, hidden=need.in_view, thread_id=scope.thread_id
        )
        return [need.answer([(hit.event_id, hit.passage) for hit in hits])]

    async def on_request(self, scope: Scope, picture: Picture) -> list[Event]:
        assert picture.state.compaction, "`decide` names only a compaction that was asked for"
        return await self._cut(on_request(picture.transcript, picture.state.compaction), scope, picture.transcript)

    async def _cut(self, cut: Cut, scope: Scope, transcript: Transcript) -> list[Event]:
        """Whatever goes wrong here, code can still list what happened, so a compaction never fails."""
        summary, files = Summary(), []
        try:
            if cut.summarise:
                room, hidden = int(cut.room * handoff.SUMMARY_SHARE), transcript.window.hidden_ids
                model = scope.agent.model.id
                summary = await self.summariser.summarise(cut.units, hidden, room, cut.instructions, own_model=model)
            if cut.digest or summary.fault:
                files = list(await self.changed_files(scope.workspace_id, scope.session_id))
        except Exception as error:
            fault = describe(error, scope)
            summary = summary if summary.text else Summary(fault=fault)
        return handoff.compaction(transcript, cut, summary, files)

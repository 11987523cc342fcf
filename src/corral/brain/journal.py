"""A brain's hold on one thread's log. Its picture of the thread advances only on what has been committed."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import structlog

from corral.brain.decide import decide
from corral.brain.due import due
from corral.brain.pictures import Picture
from corral.brain.situation import Situation
from corral.brain.state import State, fold
from corral.domain.errors import CorralError, Unavailable
from corral.domain.events import Event
from corral.domain.scope import Scope
from corral.store import Quick, Store, Tx, inbox
from corral.store.append import Hold, ThreadLog, extending

OUTAGE_PAUSE = 0.5

logger = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Report:
    """What an action has to say when it ends."""

    events: Sequence[Event]
    effect: Callable[[Tx], object] | None = None
    instead: Callable[[Exception], Sequence[Event]] = lambda error: ()
    """What to log if the effect raises."""


class _EffectFailed(Exception):
    def __init__(self, report: Report, error: Exception) -> None:
        self.report, self.error = report, error


class Journal:
    def __init__(self, store: Store, scope: Scope, picture: Picture, now: Situation) -> None:
        self._store, self._scope = store, scope
        self.picture, self.now = picture, now

    async def commit(self, reports: Sequence[Report], gates: Mapping[str, frozenset[str]]) -> None:
        """Appends the reports and all that is then due. It waits out a full disk or an absent database."""
        self.now = replace(self.now, gates=gates)
        while True:
            append = partial(self._append, reports)
            try:
                added, state, last_seq, self.now = await self._store.write(self._scope.workspace_id, Quick(append))
                break
            except _EffectFailed as failed:
                reports = [Report(r.instead(failed.error)) if r is failed.report else r for r in reports]
            except Unavailable as error:
                logger.warning("cannot append", session_id=self._scope.session_id, reason=error.message)
                await asyncio.sleep(OUTAGE_PAUSE)
        self.picture.state, self.picture.last_seq = state, last_seq
        self.picture.unsaved += len(added)
        for event in added:
            self.picture.transcript.feed(event)

    def _append(self, reports: Sequence[Report], tx: Tx) -> tuple[list[Event], State, int, Situation]:
        session_id, thread_id = self._scope.session_id, self._scope.thread_id
        state, added = self.picture.state, []
        with extending(tx, Hold(session_id, thread_id, self._scope.epoch, self.picture.last_seq)) as log:
            waiting = {event.id: event for event in inbox.pending(tx, session_id, thread_id)}
            events: Sequence[Event] = [event for report in reports for event in report.events]
            while True:
                for event in events:
                    if waiting.pop(event.id, None):
                        inbox.take(tx, session_id, thread_id, event.id)
                    added.append(log.add(event))
                    state = fold(state, added[-1])
                now = _as_of(log, self.now, tuple(waiting.values()) if state.status != "terminated" else ())
                if not (events := due(state, now)):
                    break
            if not decide(state, now):
                log.rest()
        for report in reports:
            try:
                if report.effect:
                    report.effect(tx)
            except CorralError as error:
                raise _EffectFailed(report, error) from error
        return added, state, log.last_seq, now


def _as_of(log: ThreadLog, earlier: Situation, waiting: tuple[Event, ...]) -> Situation:
    children = log.family.children_in_turn()
    return replace(
        earlier,
        inbox=waiting,
        fruitless_wakes=log.fruitless_wakes,
        out_of_money=log.session.out_of_money,
        delegated=bool(children),
        blocked=any(child.assignment and child.assignment.blocks for child in children),
    )

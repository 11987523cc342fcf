"""Sends a dreamer back, once, if it stops without having opened every session: no later dream will read those."""

from corral.domain.events.calls import Use
from corral.domain.scope import Scope
from corral.features.dreams.dreamer import dream_id_of
from corral.features.dreams.models import StoredDream
from corral.features.dreams.session_tools import ReadSession, existing
from corral.operations.past import is_dreamer
from corral.ports import Verdict
from corral.store import Store, Tx, log, records

_NAMED = 20
_REMINDER = "You have not read these sessions:"


class Coverage:
    name = "dream coverage"

    def __init__(self, store: Store) -> None:
        self._store = store

    def stops(self, scope: Scope) -> frozenset[str]:
        return frozenset({"end_turn"} if is_dreamer(scope.session_agent) else ())

    async def check(self, scope: Scope, stop: str) -> Verdict:
        if not (unread := await self._store.read(scope.workspace_id, lambda tx: _unread(tx, scope))):
            return Verdict()
        more = f" and {len(unread) - _NAMED} more" if len(unread) > _NAMED else ""
        return Verdict(f"{_REMINDER} {', '.join(unread[:_NAMED])}{more}. Read them, then give your whole report.")


def _unread(tx: Tx, scope: Scope) -> list[str]:
    dream = records.get(tx, StoredDream, dream_id_of(scope.session_agent))
    entries = log.of_types(tx, scope.session_id, ("agent.tool_use", "corral.notice"), after=0)
    reminded = any(entry.type == "corral.notice" and _REMINDER in entry.body for entry in entries)
    if reminded or dream.status != "running" or dream.session_id != scope.session_id:
        return []
    calls = [call for entry in entries if isinstance(call := entry.event(), Use) and call.name == ReadSession.name]
    opened = [call.input.get("session_id") for call in calls]
    return [session.id for session in existing(tx, dream) if session.last_seq and session.id not in opened]

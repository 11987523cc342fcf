"""Offers the dreamer its tools. No other agent has them."""

from corral.api.core import Core
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features.dreams.memory_tools import DeleteMemory, EditMemory, ListMemories, ReadMemory, WriteMemory
from corral.features.dreams.session_tools import ListSessions, ReadEvent, ReadSession, SearchSessions
from corral.operations.past import is_dreamer
from corral.ports import Offer


class DreamTools:
    def __init__(self, core: Core) -> None:
        on_sessions = ListSessions(core), ReadSession(core), ReadEvent(core), SearchSessions(core)
        on_memories = ListMemories(core), ReadMemory(core), WriteMemory(core), EditMemory(core), DeleteMemory(core)
        self._offer = Offer([*on_sessions, *on_memories])

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        return self._offer if is_dreamer(scope.session_agent) else Offer()

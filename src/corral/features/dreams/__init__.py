"""Dreams: sessions that read past sessions and rewrite a memory store."""

from functools import partial

from corral.api.core import Core
from corral.domain.profile import Profile
from corral.domain.scope import Scope
from corral.features import Feature
from corral.features.dreams import dreams, running, schedules
from corral.features.dreams.coverage import Coverage
from corral.features.dreams.memory_tools import DeleteMemory, EditMemory, ListMemories, ReadMemory, WriteMemory
from corral.features.dreams.routes import routes
from corral.features.dreams.session_tools import ListSessions, ReadEvent, ReadSession, SearchSessions
from corral.operations.past import is_dreamer
from corral.ports import Job, Offer
from corral.store.jobs import DueJob


class _Toolset:
    def __init__(self, core: Core) -> None:
        on_sessions = ListSessions(core), ReadSession(core), ReadEvent(core), SearchSessions(core)
        on_memories = ListMemories(core), ReadMemory(core), WriteMemory(core), EditMemory(core), DeleteMemory(core)
        self._offer = Offer([*on_sessions, *on_memories])

    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        return self._offer if is_dreamer(scope.session_agent) else Offer()


def feature(core: Core) -> Feature:
    async def fire(job: DueJob) -> None:
        await core.store.write(job.workspace_id, lambda tx: schedules.fire(tx, core.models, job.key))

    jobs = [Job(dreams.JOB, partial(running.run, core.store)), Job(schedules.JOB, fire, appointment=True)]
    return Feature(routes=[routes], toolsets=[_Toolset(core)], gates=[Coverage(core.store)], jobs=jobs)

"""Dreams: sessions that read past sessions and rewrite a memory store."""

from functools import partial

from corral.api.core import Core
from corral.domain.profile import Profile as Profile
from corral.domain.scope import Scope as Scope
from corral.features import Feature
from corral.features.dreams import dreams, running, schedules
from corral.features.dreams.coverage import Coverage
from corral.features.dreams.memory_tools import DeleteMemory as DeleteMemory
from corral.features.dreams.memory_tools import EditMemory as EditMemory
from corral.features.dreams.memory_tools import ListMemories as ListMemories
from corral.features.dreams.memory_tools import ReadMemory as ReadMemory
from corral.features.dreams.memory_tools import WriteMemory as WriteMemory
from corral.features.dreams.routes import routes
from corral.features.dreams.session_tools import ListSessions as ListSessions
from corral.features.dreams.session_tools import ReadEvent as ReadEvent
from corral.features.dreams.session_tools import ReadSession as ReadSession
from corral.features.dreams.session_tools import SearchSessions as SearchSessions
from corral.features.dreams.toolset import DreamTools
from corral.operations.past import is_dreamer as is_dreamer
from corral.ports import Job
from corral.ports import Offer as Offer
from corral.store.jobs import DueJob


def feature(core: Core) -> Feature:
    async def fire(job: DueJob) -> None:
        await core.store.write(job.workspace_id, lambda tx: schedules.fire(tx, core.models, job.key))

    jobs = [Job(dreams.JOB, partial(running.run, core.store)), Job(schedules.JOB, fire, appointment=True)]
    return Feature(routes=[routes], toolsets=[DreamTools(core)], gates=[Coverage(core.store)], jobs=jobs)

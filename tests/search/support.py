"""Writes logs straight to the store, as a brain would."""

from corral.domain import json
from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.events.calls import CallPlan, ToolUse
from corral.domain.events.context import Rewound
from corral.domain.events.inputs import UserMessage
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.sessions import SessionSetup
from corral.store import log, sessions, threads
from corral.store.append import SessionLog

_AGENT = SessionAgent(id="agent_1", version=1, name="a", model={"id": "m"})


def told(text):
    return UserMessage(content=[TextBlock(text=text)])


def exchange(output, tool="bash", kind=ToolUse, **arguments):
    plan = CallPlan(tool=tool, conduct=Conduct(recovery=Recovery.REPEATABLE))
    call = kind(name=tool, input=arguments, evaluated_permission="allow", private=plan)
    return call, call.result(content=[TextBlock(text=output)])


class Log:
    def __init__(self, store, search, workspace_id, session):
        self.store, self.search, self.workspace_id, self.id = store, search, workspace_id, session.id
        self.thread_id = session.primary_thread_id

    @classmethod
    async def open(cls, store, search, workspace_id="wrkspc_one"):
        setup = SessionSetup(agent=_AGENT, environment_id="env_1", metadata={})
        return cls(store, search, workspace_id, await store.write(workspace_id, lambda tx: sessions.create(tx, setup)))

    async def add(self, *events):
        """Text stands for a message. Returns the ids."""
        events = [told(event) if isinstance(event, str) else event for event in events]

        def append(tx):
            session_log = SessionLog(tx, self.id)
            for event in events:
                session_log.add(event, self.thread_id)
            session_log.save()

        await self.store.write(self.workspace_id, append)
        return [event.id for event in events]

    async def rewind(self, before_event_id):
        (rewind_id,) = await self.add(Rewound(before_event_id=before_event_id, files=False))

        def record(tx):
            rewind = [log.find(tx, self.id, event_id).seq for event_id in (rewind_id, before_event_id)]
            rewinds = [*threads.get(tx, self.id, self.thread_id).rewinds, rewind]
            threads.change(tx, self.id, self.thread_id, rewinds=json.text(rewinds))

        await self.store.write(self.workspace_id, record)
        return rewind_id

    async def find(self, query, **options):
        return await self.search.find(self.workspace_id, self.id, query, **options)

    async def ids(self, query, **options):
        return [hit.event_id for hit in await self.find(query, **options)]

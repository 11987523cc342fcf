import asyncio
from dataclasses import replace

import pytest

from corral.blobs import Blobs
from corral.domain.ids import new_event_id
from corral.domain.profile import Profile
from corral.domain.resources.agents import SessionAgent
from corral.domain.resources.environments import CloudConfig, Environment
from corral.domain.resources.sessions import SessionSetup
from corral.domain.scope import Scope
from corral.hands import Hands
from corral.ports import Call
from corral.sandbox.settings import SandboxSettings
from corral.store import ANY_WORKSPACE, placements, sessions

WORKSPACE = "wrkspc_test"
PROFILE = Profile(id="model", context_window=100_000, max_output_tokens=1000)


class Rig:
    """Plays the brain of one thread, across any number of servers."""

    def __init__(self, store, data, scope):
        self.store, self.data, self.scope = store, data, scope
        self.ids = scope.workspace_id, scope.session_id
        self.folder = data.joinpath("sandboxes", *self.ids)
        self.memo = {}
        self.serve()

    def serve(self, mounts=(), **settings):
        self.hands = Hands(self.store, Blobs(self.data / "blobs"), SandboxSettings(**settings), self.data, mounts)

    async def crash(self, **settings):
        """Drops the connections and runs no clean-up, as the death of the server would."""
        watchers = list(self.hands._node.watchers)
        for watcher in watchers:
            watcher.cancel()
        for hand in list(self.hands._hands.values()):
            if sandbox := hand.current():
                sandbox.guest.close("lost its server")
        await asyncio.gather(*watchers, return_exceptions=True)
        self.scope = replace(self.scope, epoch=self.scope.epoch + 1)
        self.serve(**settings)

    async def offer(self, *tools, **profile):
        scope = replace(self.scope, session_agent=agent(*tools))
        return await self.hands.offer(scope, PROFILE.model_copy(update=profile))

    async def tool(self, name="bash"):
        return next(tool for tool in (await self.hands.offer(self.scope, PROFILE)).tools if tool.spec.name == name)

    async def bind(self, name="bash", **arguments):
        tool = await self.tool(name)
        binding = (tool.bound(self.scope) or await tool.bind(self.scope)) if tool.conduct.writes else None
        return Call(new_event_id(), arguments, self.scope, binding, self.memo)

    async def run(self, call, name="bash"):
        return self._log(await (await self.tool(name)).run(replace(call, scope=self.scope)))

    async def stop(self, call):
        return self._log(await (await self.tool()).stop(replace(call, scope=self.scope)))

    async def do(self, name, **arguments):
        return await self.run(await self.bind(name, **arguments), name)

    async def sh(self, command):
        return (await self.do("bash", command=command)).content[0].text

    async def abandon(self, command, sleeper):
        """Starts a command, and stops listening once it has reached its sleeper."""
        call = await self.bind(command=command)
        running = asyncio.create_task(self.run(call))
        await sleeper.started()
        running.cancel()
        await asyncio.wait([running])
        return call

    async def placements(self):
        return await self.store.read(ANY_WORKSPACE, lambda tx: placements.on_node(tx, "local"))

    async def unplaced(self):
        async with asyncio.timeout(20):
            while await self.placements():
                await asyncio.sleep(0.01)

    def _log(self, outcome):
        self.memo = self.memo | outcome.memo
        return outcome


def agent(*tools):
    return SessionAgent(id="agent_test", version=1, name="test", model={"id": "model"}, tools=list(tools))


@pytest.fixture
def database_url(request):
    """SQLite, unless a test asks otherwise: little here depends on the database."""
    if getattr(request, "param", "") == "postgresql":
        return request.getfixturevalue("postgres").new_database_with_tables()
    return None


@pytest.fixture
async def rig(store, tmp_path):
    setup = SessionSetup(agent=agent({"type": "agent_toolset_20260401"}), environment_id="env_test", metadata={})
    session = await store.write(WORKSPACE, lambda tx: sessions.create(tx, setup))
    environment = Environment.model_construct(id="env_test", name="test", config=CloudConfig())
    rig = Rig(store, tmp_path, Scope(WORKSPACE, session.id, session.primary_thread_id, 1, setup.agent, environment))
    yield rig
    await rig.hands.destroy(*rig.ids)
    await rig.hands.close()

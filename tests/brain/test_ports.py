"""A feature's tools and gates, plugged into a real brain and store."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

import pytest

from corral import settings
from corral.blobs import Blobs
from corral.brain import Brains, Parts
from corral.brain.collector import Collector
from corral.brain.judge import Judge
from corral.brain.pictures import Pictures
from corral.brain.summariser import Summariser
from corral.dispatch import Dispatcher
from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.errors import Conflict, Unavailable
from corral.domain.events import Opaque
from corral.domain.events.inputs import Interrupt, UserMessage
from corral.domain.messages import ToolSpec
from corral.domain.resources.agents import AgentCreate
from corral.domain.resources.environments import EnvironmentCreate
from corral.domain.resources.session_params import SessionCreate
from corral.models import Models
from corral.operations import agents, environments, sessions
from corral.operations.send import send
from corral.ports import Offer, Outcome, Tool, Verdict
from corral.search import LogSearch
from corral.store import log, references
from corral.store import sessions as rows
from corral.testing import Call, ScriptedProvider, plan
from corral.vault import Sealer

W = "wrkspc_one"


class Gadget(Tool):
    """Both a tool and the toolset that offers it."""

    spec = ToolSpec("gadget", "A gadget.", {"type": "object"})

    def __init__(self, recovery, work):
        self.conduct, self.work = Conduct(recovery=recovery), work

    async def run(self, call):
        return await self.work(call)

    async def offer(self, scope, profile):
        return Offer([self])


class Checker:
    name = "checker"

    def __init__(self, check, stop="end_turn"):
        self.check, self.stop = lambda scope, stop: check(scope), stop

    def stops(self, scope):
        return frozenset({self.stop})


class Rig:
    def __init__(self, store, folder, provider):
        (folder / "corral.toml").write_text(provider.config())
        self.settings = settings.load(folder / "corral.toml")
        self.store, self.blobs, self.provider = store, Blobs(folder), provider
        self.models = Models(self.settings, {})

    @asynccontextmanager
    async def server(self, *toolsets, gates=()):
        """Leaving it drops its brains where they stand."""
        collector = Collector(Summariser(self.models, None), LogSearch(self.store, self.models), changed_files=None)
        pictures = Pictures(self.store)
        core = self.store, self.blobs, self.models, self.settings.retries, pictures, collector
        brains = Brains(Parts(*core, Judge(self.models, pictures, None), toolsets, gates))
        async with Dispatcher(self.store, [brains.job]).running():
            yield

    async def begin(self, *replies):
        def begin(tx):
            agent = agents.create(tx, AgentCreate(name="a", model="scripted"))
            environment = environments.create(tx, EnvironmentCreate(name="e"))
            params = SessionCreate(agent=agent.id, environment_id=environment.id)
            return sessions.create(
                tx, self.models, Sealer([bytes(32)]), params, [UserMessage(content=[TextBlock(text=plan(*replies))])]
            )

        self.session = await self.store.write(W, begin)

    async def settle(self):
        while (await self.store.read(W, partial(rows.get, session_id=self.session.id))).status != "idle":
            await asyncio.sleep(0.01)
        entries = await self.store.read(W, partial(log.after, session_id=self.session.id, seq=0, limit=1000))
        return [entry.event() for entry in entries]


@pytest.fixture
async def rig(store, tmp_path):
    with ScriptedProvider() as provider:
        rig = Rig(store, tmp_path, provider)
        yield rig
        await rig.models.aclose()
    assert not provider.faults


@pytest.mark.parametrize(
    ("recovery", "runs", "answer"),
    [(Recovery.ONCE, 1, "is unknown"), (Recovery.REPEATABLE, 2, "real"), (Recovery.TRANSACTIONAL, 2, "real")],
)
async def test_a_call_recovers_in_the_way_that_its_tool_declares(rig, recovery, runs, answer):
    started, calls = asyncio.Event(), []

    async def work(call):
        calls.append(call)
        started.set()
        return Outcome.text("real") if len(calls) > 1 else await asyncio.Future()

    await rig.begin(Call("gadget"))
    async with rig.server(Gadget(recovery, work)):
        await started.wait()
    async with rig.server(Gadget(recovery, work)):
        await rig.settle()
    assert len(calls) == runs and answer in rig.provider.requests[-1].results[0]


async def test_a_turn_goes_on_after_a_commit_whose_acknowledgement_was_lost(rig, monkeypatch):
    write = rig.store.write

    async def unacknowledged(workspace_id, fn):
        monkeypatch.setattr(rig.store, "write", write)
        await write(workspace_id, fn)
        raise Unavailable("The connection was lost.")

    async def work(call):
        monkeypatch.setattr(rig.store, "write", unacknowledged)
        return Outcome.text("real")

    async with rig.server(Gadget(Recovery.ONCE, work)), asyncio.timeout(20):
        await rig.begin(Call("gadget"))
        events = await rig.settle()
    assert events[-1].stop_reason.type == "end_turn" and rig.provider.requests[-1].results == ["real"]


async def test_calls_in_no_lane_run_at_the_same_time(rig):
    together = asyncio.Barrier(3)

    async def work(call):
        await together.wait()
        await asyncio.sleep(0.03 * (3 - call.input["n"]))
        return Outcome.text(str(call.input["n"]))

    await rig.begin([Call("gadget", {"n": n}) for n in range(3)])
    async with rig.server(Gadget(Recovery.ONCE, work)):
        await rig.settle()
    assert rig.provider.requests[-1].results == ["0", "1", "2"]


async def test_an_effect_commits_with_its_result_or_not_at_all(rig):
    async def work(call):
        def effect(tx):
            references.add(tx, "gadget", [call.input["name"]])
            if call.input["name"] == "refused":
                raise Conflict("Somebody was quicker.")

        return Outcome([TextBlock(text="written")], events=[Opaque(type="corral.gadget", **call.input)], effect=effect)

    await rig.begin([Call("gadget", {"name": "kept"}), Call("gadget", {"name": "refused"})])
    async with rig.server(Gadget(Recovery.TRANSACTIONAL, work)):
        events = await rig.settle()
    assert rig.provider.requests[-1].results == ["written", "Somebody was quicker."]
    assert await rig.store.read(W, references.in_use) == {"kept"}
    assert [event.name for event in events if event.type == "corral.gadget"] == ["kept"]


async def test_a_tool_that_breaks_gives_an_error_without_its_details(rig):
    async def work(call):
        raise KeyError("a secret")

    await rig.begin(Call("gadget"))
    async with rig.server(Gadget(Recovery.REPEATABLE, work)):
        await rig.settle()
    (result,) = rig.provider.requests[-1].results
    assert "internal error (KeyError)" in result and "a secret" not in result


async def test_a_gate_sends_the_thread_back_until_it_is_content(rig):
    verdicts = iter([Verdict("The totals are missing."), Verdict()])

    async def check(scope):
        return next(verdicts)

    await rig.begin("A table.")
    async with rig.server(gates=[Checker(check)]):
        events = await rig.settle()
    assert rig.provider.requests[-1].texts("user")[-1] == "The totals are missing."
    assert [event.type for event in events].count("session.status_idle") == 1 and next(verdicts, None) is None


async def test_a_message_is_taken_while_a_gate_holds_up_the_end_of_an_interrupted_wait(rig):
    checking, checked = asyncio.Event(), asyncio.Event()

    async def check(scope):
        checking.set()
        await checked.wait()
        return Verdict()

    async with rig.server(Gadget(Recovery.CLIENT, None), gates=[Checker(check, "interrupted")]):
        await rig.begin(Call("gadget"))
        await rig.settle()
        await rig.store.write(W, lambda tx: send(tx, rig.session.id, [Interrupt()]))
        await checking.wait()
        await rig.store.write(W, lambda tx: send(tx, rig.session.id, [UserMessage(content=[TextBlock(text="Next.")])]))
        checked.set()
        await rig.settle()
    assert rig.provider.requests[-1].texts("user")[-1] == "Next."


async def test_a_gate_that_breaks_is_reported_and_lets_the_thread_rest(rig):
    async def check(scope):
        raise Conflict("No way to tell.")

    await rig.begin("A table.")
    async with rig.server(gates=[Checker(check)]):
        events = await rig.settle()
    assert [e.error.message for e in events if e.type == "session.error"] == [
        "The checker check failed: No way to tell."
    ]

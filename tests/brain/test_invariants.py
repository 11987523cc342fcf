"""Drives `due` and `decide` through generated worlds, in which anything may happen next, a crash included."""

from collections import Counter
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from corral.brain import decide as actions
from corral.brain.decide import decide
from corral.brain.due import due, running
from corral.brain.settings import Retries
from corral.brain.situation import Situation, needs_client
from corral.brain.state import State, fold
from corral.context import Transcript
from corral.context.handoff import Summary, compaction
from corral.context.projection import on_request
from corral.domain.blocks import TextBlock
from corral.domain.calls import Conduct, Recovery
from corral.domain.events import Opaque
from corral.domain.events.calls import CallBound, CallPlan, CustomToolUse, Result, ToolUse, Use
from corral.domain.events.context import CompactionRequested, Pinned, QuestionAsked
from corral.domain.events.inputs import Confirmation, Interrupt, UserMessage
from corral.domain.events.model import (
    AgentMessage,
    ContextConfigured,
    Ending,
    Failure,
    Notice,
    RequestEnd,
    RequestStart,
    Setup,
)
from corral.domain.events.session import GateChecked, ThreadIdle
from corral.domain.events.threads import MessageReceived
from corral.domain.messages import Thinking, ToolCall, ToolResult
from corral.domain.profile import Profile
from corral.domain.resources.sessions import Refusal
from corral.store.log import Entry

WORDS = [TextBlock(text="words")]
PROFILE = Profile(id="model", context_window=200_000, max_output_tokens=8000)
SETUP = Setup(profile=PROFILE, system="", tools=(), policy="tiered", budget=100_000)
STOPS = ["end_turn", "requires_action", "interrupted", "retries_exhausted", "refusal"]


class World:
    def __init__(self, random):
        self.random, self.calm = random, False
        self.log, self.state, self.sent = [], State(), []
        gates = {"gate": frozenset(random.sample(STOPS, random.randint(0, 5)))}
        self.now = Situation(
            "sthr_1", "agent", 1, gates=gates, retries=Retries(attempts=3), async_tools=self.chance(0.4)
        )
        self.running, self.started, self.transcript = set(), Counter(), Transcript()
        self.append(ContextConfigured(setup=SETUP))

    def commit(self, events=()):
        for _ in range(200):
            for event in events:
                self.append(event)
            if not (events := due(self.state, self.now)):
                break
        else:
            raise AssertionError("something is always due")
        wanted = decide(self.state, self.now)
        for action in wanted - self.running:
            self.start(action)
        self.running = wanted
        if not wanted:
            assert self.state.status == "idle" or self.now.blocked, "a thread with nothing to do is idle"
            assert not self.now.interrupt
            waits = (self.state.calls and not self.now.async_tools) or self.now.out_of_money or self.now.blocked
            assert waits or not self.now.inbox, "input is left waiting only for a reason"

    def append(self, event):
        if isinstance(event, ThreadIdle):
            assert not self.state.request
            assert not any(call.bound for call in self.state.calls), "no idle while a call runs"
            waiting = [call.id for call in self.state.calls if needs_client(call)]
            assert getattr(event.stop_reason, "event_ids", []) == waiting
            assert bool(waiting) == bool(self.state.calls)
            ended_by_itself = event.ends_turn and event.stop_reason.type == "end_turn" and not self.state.ending
            assert not (ended_by_itself and self.now.delegated), "a turn outlasts its children"
        if isinstance(event, RequestStart):
            assert self.state.status == "running" and not self.state.request
            assert self.now.async_tools or not self.state.calls
            assert not self.now.out_of_money and not self.now.blocked and not self.state.halted
        progress = isinstance(event, Result | ThreadIdle) or (isinstance(event, RequestEnd) and not event.is_error)
        self.now = replace(
            self.now,
            inbox=tuple(waiting for waiting in self.now.inbox if waiting is not event),
            fruitless_wakes=0 if progress else self.now.fruitless_wakes,
        )
        self.log.append(event)
        self.state = fold(self.state, event)
        self.transcript.feed(event)
        if isinstance(event, RequestStart):
            assert self.transcript.window.messages[-1].role == "user", "the model has something to answer"

    def start(self, action):
        if not isinstance(action, actions.RunCall):
            return
        assert self.state.status != "idle"
        call = self.state.call(action.call_id)
        assert call.permission == "allow" and call.conduct.recovery is not Recovery.CLIENT
        assert call.bound or call.conduct.recovery in (Recovery.REPEATABLE, Recovery.TRANSACTIONAL)
        for earlier in self.state.calls[: self.state.calls.index(call)]:
            if call.conduct.lane and earlier.conduct.lane == call.conduct.lane:
                assert not earlier.conduct.writes and not call.conduct.writes
        self.started[call.id] += 1
        assert call.conduct.recovery is not Recovery.ONCE or self.started[call.id] == 1

    def send(self, event):
        self.sent.append(event)
        self.now = replace(self.now, inbox=(*self.now.inbox, event))

    def answer(self):
        answered = {event.refers_to for event in self.now.inbox}
        if calls := [call for call in self.state.calls if needs_client(call) and call.id not in answered]:
            call = self.random.choice(calls)
            confirmation = Confirmation(tool_use_id=call.id, result=self.random.choice(["allow", "deny"]))
            self.send(confirmation if call.permission == "ask" else call.use.result(content=WORDS))

    def crash(self):
        for _ in range(self.random.choice([1, 1, 1, 6])):
            self.now = replace(self.now, epoch=self.now.epoch + 1, fruitless_wakes=self.now.fruitless_wakes + 1)
        stored = [Entry(0, "", "", None, True, 0, e.model_dump_json(), private_of(e)).event() for e in self.log]
        assert reduce(fold, stored, State()) == self.state, "the stored log gives the same state"
        again = Transcript()
        for event in stored:
            again.feed(event)
        assert again.window.messages == self.transcript.window.messages, "the stored log gives the same context"
        self.running = set()

    def finish_one(self):
        if not self.running:
            return []
        order = [call.id for call in self.state.calls]
        action = self.random.choice(
            sorted(self.running, key=lambda each: order.index(each.call_id) if hasattr(each, "call_id") else -1)
        )
        self.running = self.running - {action}
        match action:
            case actions.AskModel(request_id):
                return self.reply(request_id)
            case actions.AbortRequest(request_id):
                return [RequestEnd(model_request_start_id=request_id, is_error=True)]
            case actions.BackOff():
                return [running(self.now)]
            case actions.BindCall(call_id):
                return [CallBound(tool_use_id=call_id, binding="hand", epoch=self.now.epoch)]
            case actions.RunCall(call_id) | actions.StopCall(call_id):
                asked = [AgentMessage(content=WORDS), QuestionAsked()] if self.chance(0.05) else []
                return [*asked, self.state.call(call_id).use.result(content=WORDS, private={"memo": call_id})]
            case actions.Compact():
                return compaction(self.transcript, on_request(self.transcript, self.state.compaction), Summary())
            case actions.CheckGate(name):
                return [GateChecked(gate=name), *([Notice(text="again")] if self.chance(0.3) else [])]

    def reply(self, request_id):
        if self.chance(0.2):
            failure = Failure(type="unknown_error", message="no", retryable=self.chance(0.8))
            return [RequestEnd(model_request_start_id=request_id, is_error=True, private=Ending(failure=failure))]
        uses = [self.use() for _ in range(self.random.randint(1, 4) if self.chance(0.7) else 0)]
        layout = (Thinking("model", {"signature": "s"}), 2, *["call"] * len(uses), 3) if self.chance(0.3) else ()
        ending = Ending(refusal=Refusal() if self.chance(0.05) else None, cut_off=self.chance(0.2), layout=layout)
        return [AgentMessage(content=WORDS), *uses, RequestEnd(model_request_start_id=request_id, private=ending)]

    def use(self):
        choose = self.random.choice
        recovery = choose(list(Recovery))
        lane = None if recovery is Recovery.CLIENT else choose([None, "files", "files"])
        conduct = Conduct(recovery=recovery, lane=lane, writes=self.chance(0.5))
        plan = CallPlan(tool="tool", conduct=conduct, provider_id=choose([None, "call_0", "call_1"]))
        kind = CustomToolUse if recovery is Recovery.CLIENT else ToolUse
        return kind(name="tool", input={}, evaluated_permission=choose(["allow", "allow", "ask", "deny"]), private=plan)

    def chance(self, probability):
        return not self.calm and self.random.random() < probability


def private_of(event):
    return to_json(event.private).decode() if getattr(event, "private", None) else None


HAPPENINGS = ["finish"] * 6 + ["message", "message", "answer", "answer", "interrupt", "crash", "directive"]
HAPPENINGS += ["money", "children", "report"]


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_any_history_keeps_the_invariants_and_comes_to_rest(random):
    world = World(random)
    for _ in range(40):
        happenings = random.choices(HAPPENINGS, k=random.randint(1, 3))
        if "crash" in happenings:
            world.crash()
        for happening in happenings:
            if happening == "answer":
                world.answer()
            elif happening == "message":
                world.send(UserMessage(content=WORDS))
            elif happening == "interrupt":
                world.send(Interrupt())
            elif happening == "money":
                world.now = replace(world.now, out_of_money=world.chance(0.4))
            elif happening == "children":
                delegated = world.chance(0.5)
                world.now = replace(world.now, delegated=delegated, blocked=delegated and world.chance(0.4))
            elif happening == "report":
                world.send(MessageReceived(from_session_thread_id="sthr_2", from_agent_name="child", content=WORDS))
            elif happening == "directive":
                world.send(random.choice([Opaque(type="corral.unknown"), Pinned(text="pin"), CompactionRequested()]))
        world.commit(world.finish_one() if "finish" in happenings else [])

    world.calm, world.now = True, replace(world.now, out_of_money=False, delegated=False, blocked=False)
    for _ in range(100):
        world.answer()
        world.commit(world.finish_one())
        if not world.running and not world.state.calls:
            break
    log = world.log

    assert world.state == State(memos=world.state.memos, halted=world.state.halted), "the turn is over"
    assert all(sum(event is sent for event in log) == 1 for sent in world.sent), "all input is consumed once"
    assert Counter(e.refers_to for e in log if isinstance(e, Result)) == Counter(
        e.id for e in log if isinstance(e, Use)
    )
    spans = [event for event in log if isinstance(event, RequestStart | RequestEnd)]
    assert [event.id for event in spans[::2]] == [event.model_request_start_id for event in spans[1::2]]
    for message, following in pairwise([*world.transcript.window.messages, None]):
        if calls := [part.id for part in message.parts if isinstance(part, ToolCall)]:
            assert [part.call_id for part in following.parts if isinstance(part, ToolResult)] == calls


def test_an_interrupt_that_meets_a_childs_report_does_not_get_it_sent_again():
    gates = {"report": frozenset(STOPS)}
    now = Situation("sthr_2", "child", 1, inbox=(Interrupt(),), gates=gates, parent_id="sthr_1")
    for ending in (None, "interrupted"):
        reported = State(status="running", in_turn=True, ending=ending, gates_passed=frozenset(gates))
        (idle,) = due(reported, now)
        assert isinstance(idle, ThreadIdle) and due(fold(reported, idle), now) == [now.interrupt]

"""What holds for every policy that collects, over generated logs."""

import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.brain.pictures import Picture
from corral.context import View, tokens
from corral.context.cutting import limit_of
from corral.context.handoff import Summary, compaction
from corral.context.inspection import inspect
from corral.context.projection import on_request
from corral.domain.collection import ContextPlan
from corral.domain.events.calls import Result
from corral.domain.events.context import (
    BranchDropped,
    CompactionRequested,
    Excluded,
    Lifted,
    Pinned,
    StateUpdated,
)
from corral.domain.goal import GoalState
from corral.domain.messages import ToolCall, ToolResult
from tests.support.transcripts import Thread, stored, text_in

TASK = 'The task, with "quotes" and ünïcödé.'
DECISIONS = {"corral.context_masked", "corral.context_compacted", "corral.excluded", "corral.lifted"}
DECISIONS |= {"corral.pinned", "corral.branch_dropped"}
SUMMARIES = [Summary("Brief."), Summary("Long. " * 2000), Summary(fault="it was blank")]


def noise(random):
    return random.choice(["word ", "7\n", "漢", '"\\']) * random.choice([0, 10, 100, 400, 20_000])


def wild(load):
    """A third party's policy that asks for nonsense."""
    return ContextPlan(mask=["sevt_unknown"], keep_steps=10**6, summarise=True)


@pytest.mark.parametrize("policy", ["tiered", "recent", "summary", "retrieval", "wild"])
@settings(max_examples=8)
@given(random=st.randoms(use_true_random=True))
def test_every_view_keeps_the_rules(policy, random):
    thread = Thread(policy.replace("wild", "tiered"), budget=random.choice([2500, 8000]), recap_steps=7)
    thread.policy = wild if policy == "wild" else thread.policy
    thread.density = random.choice([0.5, 1, 1.6])
    transcript, pins, stale, goal, newest = thread.transcript, {}, [], None, TASK
    thread.say(TASK)
    previous, decided = None, 0
    for number in range(70):
        thread.summary, also = random.choice(SUMMARIES), []
        match random.choice(["step"] * 10 + ["say", "pin", "lift", "goal", "exclude", "compact", "drop"]):
            case "say":
                thread.say(newest := f"Message {number}. " + "more " * random.choice([1, 100]))
            case "pin":
                old = random.choice([*pins, None]) if len(pins) < 3 else next(iter(pins))
                stale += [pins.pop(old)] if old else []
                pin = thread.add(Pinned(text=f"Rule <{number}>.", supersedes=old))
                pins[pin.id] = pin.text
            case "lift" if pins:
                stale.append(pins.pop(thread.add(Lifted(event_id=next(iter(pins)))).event_id))
            case "goal":
                goal = GoalState(objective=f"Objective <{number}>")
                also = [StateUpdated(state=goal)]
            case "exclude" if number:
                chosen = random.choice([event for event in thread.log if event.type.startswith("agent.")])
                thread.add(Excluded(event_ids=[chosen.id]))
            case "compact":
                thread.add(*compaction(transcript, on_request(transcript, CompactionRequested()), thread.summary))
            case "drop" if transcript.window.steps():
                also = [BranchDropped(steps=random.randint(1, len(transcript.window.steps())), note="No luck.")]

        calls = [
            ("bash", {"command": f"command {number} {n} {noise(random)[:3000]}"}, noise(random), random.random() < 0.2)
            for n in range(random.choice([1, 1, 1, 2, 6]))
        ]
        before, goal_before = len(thread.log), transcript.goal
        view = thread.step(*calls, text=random.choice(["", "Thinking aloud."]), also=also)
        assert isinstance(view, View), view
        text = text_in(view)

        assert thread.sent_tokens <= transcript.setup.budget, "it fits"
        assert tokens.of_messages(view.messages) <= thread.sent_tokens
        for message, following in pairwise([*view.messages, None]):
            called = [part.id for part in message.parts if isinstance(part, ToolCall)]
            answered = [part.call_id for part in following.parts if isinstance(part, ToolResult)] if following else []
            assert called == answered, "calls keep their results"
        assert all(words in text for words in (TASK, newest, *pins.values())), "pins are present"
        assert not any(words in text for words in stale), "what was corrected is gone"
        if goal_before and any(event.type == "corral.context_compacted" for event in thread.log[before:]):
            assert goal_before.objective in text, "the goal survives compaction"
        results = {event.id for event in thread.log if isinstance(event, Result)}
        assert set(re.findall(r"recall (sevt_\w+)", text)) <= results, "every stub can be recalled"
        if previous and not DECISIONS & set(thread.kinds()[decided:]):
            assert view.messages[: len(previous.messages)] == previous.messages, "the prefix changes only by a decision"
        previous, decided = view, before

    cut = random.choice([index for index, kind in enumerate(thread.kinds()) if kind == "span.model_request_start"]) + 1
    whole, resumed = Picture(), Picture()
    whole.catch_up(map(stored, thread.log))
    resumed.catch_up(map(stored, thread.log[:cut]))
    resumed = Picture.load(0, resumed.dump())
    resumed.catch_up(map(stored, thread.log[cut:]))
    for again in (whole, resumed):
        assert again.transcript.window.messages == transcript.window.messages, "bytes are equal after a restart"
        assert inspect(again.transcript, None) == inspect(transcript, None)
    assert (resumed.state, resumed.transcript.ledger) == (whole.state, whole.transcript.ledger)
    assert inspect(transcript, None).tokens == transcript.tokens and limit_of(transcript) == transcript.setup.budget

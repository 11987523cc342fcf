"""Each signal has a run that trips it, and a similar one that does not."""

import pytest

from corral.context.health import health_of
from corral.context.needs import Halt
from corral.domain.events.context import Appended, StateUpdated
from corral.domain.goal import GoalState
from corral.domain.messages import ToolSpec
from tests.support.transcripts import BASH, Thread, text_in

BULKY = ToolSpec("bulky", "word " * 3000, {})


def near_budget(thread, bad):
    for number in range(5 if bad else 3):
        thread.run(f"dump {number}", "word " * 2400)


def superseded_content(thread, bad):
    for number in range(5):
        thread.step(("read", {"file_path": "a.py" if bad else f"{number}.py"}, "word " * 800))


def unused_tools(thread, bad):
    for number in range(20):
        thread.step(("bash" if bad or number else "bulky", {"n": number}, "ok"))


def failing_calls(thread, bad):
    for number in range(4):
        thread.step(("edit", {"file_path": "a.py", "new_string": 0 if bad else number}, "edited"))
        thread.run("make", "error", failed=True)


def stale_goal(thread, bad):
    for number in range(60):
        touch = [] if bad or number != 30 else [StateUpdated(state=GoalState(next_step="Go on."))]
        thread.step(("bulky", {"n": number}, "ok"), also=touch)


def changed_sources(thread, bad):
    thread.add(StateUpdated(state=GoalState(sources=["docs/tax.md", "https://example.com/law"])))
    thread.step(("edit", {"file_path": "/workspace/docs/tax.md"}, "edited"))
    thread.step(("read", {"file_path": "other.md" if bad else "docs/tax.md"}, "text"))


def oversized_guide(thread, bad):
    thread.add(Appended(kind="guide", key="guide /workspace/AGENTS.md", text="rule " * (2000 if bad else 200)))


RUNS = [near_budget, superseded_content, unused_tools, failing_calls, stale_goal, changed_sources, oversized_guide]


@pytest.mark.parametrize("bad", [True, False])
@pytest.mark.parametrize("run", RUNS)
def test_a_signal_trips_for_its_cause_alone(run, bad):
    thread = Thread(budget=20_000, tools=(BASH, BULKY))
    thread.say("Task.")
    run(thread, bad)
    health = health_of(thread.transcript)
    assert list(health.signals) == [each.__name__ for each in RUNS]
    assert [name for name, signal in health.signals.items() if signal.tripped] == [run.__name__] * bad
    assert health.status == ("fair" if bad else "good")


def test_a_loop_is_pointed_out_once_and_then_stopped_until_the_user_speaks():
    thread = Thread()
    thread.say("Task.")
    views = [thread.run("make", "error " * 9000, failed=True) for _ in range(9)]
    assert ["You are in a loop" in text_in(view) for view in views[:4]] == [False] * 3 + [True]
    assert thread.kinds().count("corral.context_appended") == 1
    assert isinstance(views[8], Halt) and "8 times: make" in views[8].message
    thread.say("Try once more.")
    assert not isinstance(thread.view(), Halt)


def test_polling_that_succeeds_is_no_loop():
    thread = Thread()
    thread.say("Task.")
    assert not any("loop" in text_in(thread.run("sleep 60; cat status", "pending")) for _ in range(30))


@pytest.mark.parametrize("fresh_start", [True, False])
def test_a_profile_can_ask_for_a_fresh_start_when_health_is_poor(fresh_start):
    thread = Thread(budget=30_000, tools=(BASH, BULKY), fresh_start=fresh_start)
    thread.say("Task.")
    for _ in range(60):
        thread.run("cat notes", "word " * 150)
    assert ("agent.thread_context_compacted" in thread.kinds()) == fresh_start
    assert (len(thread.transcript.window.steps()) < 20) == fresh_start

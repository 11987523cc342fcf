import pytest

from benchmarks._events import UNLIMITED, configured, step, told
from corral.context import tokens
from corral.context.handoff import Summary, compaction
from corral.context.policies import BUILT_IN
from corral.context.projection import on_request
from corral.domain.events.context import CompactionRequested, Excluded
from corral.features.replay.scratch import scratch_search
from corral.replay import Player, replay
from corral.replay.demand import Tally
from corral.replay.names import names_in
from corral.replay.notes import list_names
from tests.support.transcripts import Thread, stored

NOISE = "word " * 300


def played(events, policy, budget=4000, profile=UNLIMITED):
    with scratch_search() as find:
        player = Player(BUILT_IN[policy], find)
        return replay(events, player, profile=profile, policy=policy, budget=budget), player


def late_need(steps, task="Fix it."):
    """The last call uses a name that only the first result gave."""
    events = [configured("Work."), told(task), *step("", "bash", {"command": "ls"}, f"{NOISE} ledger far_away {NOISE}")]
    for number in range(steps):
        events += step("", "bash", {"command": f"make {number}"}, NOISE)
    return [*events, *step("", "bash", {"command": "run far_away"}, "ok")]


def test_names_are_paths_and_identifiers_and_not_plain_words():
    text = "Open ./src/app/main.py, then call parse_args or getValue (see README.md) in /testbed/src/app/main.py."
    assert names_in(text) == ["app/main.py", "main.py", "parse_args", "getValue", "README.md"]


@pytest.mark.parametrize(
    ("policy", "tally"), [("full", Tally(1, 1, 0)), ("tiered", Tally(1, 0, 1)), ("recent", Tally(1, 0, 0))]
)
def test_a_needed_name_is_in_view_one_recall_away_or_gone(policy, tally):
    assert played(late_need(9), policy)[0].every_use == tally


def test_a_name_that_the_user_gave_is_not_needed_from_a_result():
    assert played(late_need(1, task="Run far_away."), "full")[0].every_use.needed == 0


def test_a_name_counts_once_as_a_first_use():
    score, _ = played([*late_need(9), *step("", "bash", {"command": "again far_away"}, "ok")], "recent")
    assert (score.every_use, score.first_use) == (Tally(2, 1, 0), Tally(1, 0, 0))


def test_retrieval_finds_the_past_and_never_the_reply_that_is_being_scored():
    assert played(late_need(9, task="Fix the ledger."), "retrieval")[0].every_use.in_view == 1
    searched = []
    player = Player(BUILT_IN["retrieval"], lambda log, need: searched.append(log[-3].type) or ())
    replay(late_need(30), player, profile=UNLIMITED, policy="retrieval", budget=4000)
    assert set(searched) == {"span.model_request_start"}  # After it come only the two events of the compaction.


def test_appending_is_billed_as_cached_and_a_cut_as_a_reset():
    meter = played(late_need(9), "full")[0].meter
    assert meter.resets == 0 and [request.cache_read for request in meter.requests] == [0, *meter.sent[:-1]]
    output = sum(request.output for request in meter.requests)
    assert meter.cost == pytest.approx(meter.sent[-1] + 0.1 * sum(meter.sent[:-1]) + 5 * output)
    assert played(late_need(9), "recent")[0].meter.resets == 1


def test_summary_calls_are_paid_for():
    meter = played(late_need(9), "summary")[0].meter
    (call,) = meter.summaries
    assert call.input > 2000 and meter.summary_cost == call.input + 5 * call.output


def test_the_stand_in_prefers_names_that_recur_cites_them_and_keeps_to_its_room():
    record = "[sevt_1] a\ngave: seen_twice\n\n[sevt_2] b\ngave: " + " ".join(f"name_{n}" for n in range(99))
    notes = list_names(record + " seen_twice", 30)
    assert notes.startswith("seen_twice name_0") and notes.endswith("[sevt_2]") and 25 < tokens.of_text(notes) <= 30


def test_requests_beyond_the_window_are_counted_as_refused():
    small = UNLIMITED.model_copy(update={"context_window": 3000, "max_output_tokens": 500})
    score, _ = played(late_need(9), "full", profile=small)
    assert score.meter.refused and max(score.meter.sent) <= 2500 and score.every_use.in_view == 0


def test_the_recorded_policy_leaves_no_trace_and_its_own_replay_decides_alike():
    thread = Thread("recent")
    thread.say("Task.")
    for number in range(30):
        thread.run(f"command {number}", NOISE)
    log, cuts = [stored(event).event() for event in thread.log], thread.kinds().count("corral.context_compacted")
    assert len(played(log, "full")[1].transcript.window.steps()) == 30
    score, player = played(log, "recent")
    assert score.meter.resets == cuts > 0 and player.transcript.estimate == thread.transcript.estimate


def test_what_the_user_asked_for_holds_under_every_policy():
    thread = Thread(budget=50_000)
    thread.say("Task.")
    thread.run("old", "compacted-away " + NOISE)
    request = thread.add(CompactionRequested())
    thread.add(*compaction(thread.transcript, on_request(thread.transcript, request), Summary("Recorded notes.")))
    thread.run("fetch", "poison")
    thread.add(Excluded(event_ids=[thread.results[0].id]))
    thread.run("last")
    score, player = played(thread.log, "full", 50_000)
    assert len(score.meter.summaries) == 1
    assert not any(gone in "".join(player.sight.texts) for gone in ("compacted-away", "poison", "Recorded notes."))

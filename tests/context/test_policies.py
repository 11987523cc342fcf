from corral.context.handoff import Summary
from corral.context.needs import Halt
from corral.context.summaries import chunks, fault_in, without_invented_citations
from corral.domain.blocks import BlobSource, DocumentBlock
from corral.domain.events.context import Appended, Cleared, Excluded, Lifted, Pinned, StateUpdated
from corral.domain.events.inputs import UserMessage
from corral.domain.events.session import ThreadRunning
from corral.domain.goal import GoalState
from tests.support.transcripts import Thread, text_in


def work(thread, until, size=300):
    for number in range(500):
        view = thread.run(f"command-{number}", f"output-{number} " + "word " * size)
        if until in thread.kinds():
            return view
    raise AssertionError(f"no {until}")


def test_tiered_masks_in_one_batch_superseded_results_first_and_keeps_the_latest_error():
    thread = Thread(budget=8000)
    thread.say("Task.")
    thread.run("make", "the-error " + "word " * 200, failed=True)
    thread.run("first", "word " * 200)
    thread.step(("read", {"file_path": "a.py"}, "old-text" + " word" * 200))
    stale = thread.results[0].id
    thread.step(("read", {"file_path": "a.py"}, "new-text" + " word" * 200))
    text = text_in(work(thread, "corral.context_masked"))
    (masked,) = [event for event in thread.log if event.type == "corral.context_masked"]
    assert masked.event_ids[0] == stale and f"recall {stale}" in text
    assert "the-error" in text and "old-text" not in text and thread.sent_tokens <= 8000 * 0.7
    assert "agent.thread_context_compacted" not in thread.kinds()


def test_a_handoff_lists_files_commands_and_failures_whatever_the_summary_says():
    thread = Thread(budget=6000)
    thread.say("Task.")
    thread.step(("write", {"file_path": "src/a.py"}, "written"), ("bash", {"command": "make"}, "no rule for x", True))
    failure = thread.results[1].id
    text = text_in(work(thread, "agent.thread_context_compacted"))
    assert all(part in text for part in ("Some work was done.", "/workspace/src/a.py", f"no rule for x [{failure}]"))


def test_a_failed_summary_gives_way_to_the_last_good_one_and_a_digest():
    thread = Thread("summary")
    thread.say("Task.")
    assert "Commands" not in text_in(work(thread, "agent.thread_context_compacted"))
    thread.summary, thread.log = Summary(fault="it was blank"), []
    text = text_in(work(thread, "agent.thread_context_compacted"))
    assert "Some work was done." in text and "Commands" in text


def test_full_neither_caps_nor_collects():
    thread = Thread("full", budget=1000)
    thread.say("Task.")
    thread.run("dump", "word " * 5000)
    assert "word " * 5000 in text_in(thread.view())


def test_a_large_result_is_capped_on_entry_and_small_ones_beside_it_are_not():
    thread = Thread(budget=4000)
    thread.say("Task.")
    thread.step(("bash", {}, "first " + "word " * 9000 + "last"), ("bash", {"n": 2}, "small " * 300))
    text = text_in(thread.view())
    assert all(part in text for part in ("first word", "word last", f"recall {thread.results[0].id}", "small " * 300))
    assert thread.transcript.tokens < 1500


def test_what_cannot_fit_is_named_and_lifting_it_helps():
    thread = Thread(budget=2000)
    thread.say("Task.")
    pin = thread.add(Pinned(text="rule " * 3000))
    halt = thread.view()
    assert isinstance(halt, Halt) and f"In tokens: the pins ({pin.id}) 3," in halt.message and "2,000" in halt.message
    thread.add(Lifted(event_id=pin.id))
    assert text_in(thread.view()) == "Task."


def test_a_long_message_may_use_the_window_and_one_beyond_it_does_not_end_the_session():
    thread = Thread(budget=4000)
    thread.say("page " * 4000)
    assert "page " * 4000 in text_in(thread.view())
    book = thread.say("book " * 20_000)
    assert f"the newest message ({book.id})" in thread.view().message
    thread.say("Never mind.")
    text = text_in(thread.view())
    assert "Never mind." in text and book.id in text and "book book" not in text


def test_a_pin_can_correct_a_message_and_lifting_it_brings_the_message_back():
    thread = Thread()
    wrong = thread.say("Use port 80.")
    first = thread.add(Pinned(text="Use port 81.", supersedes=wrong.id))
    second = thread.add(Pinned(text="Use port 82.", supersedes=first.id))
    assert [port for port in ("80", "81", "82") if f"port {port}" in text_in(thread.view())] == ["82"]
    thread.add(Lifted(event_id=second.id))
    assert text_in(thread.view()) == "Use port 80."


def test_an_excluded_result_stays_out_of_summaries_and_digests():
    thread = Thread()
    thread.say("Task.")
    thread.run("fetch", "poison", failed=True)
    thread.add(Excluded(event_ids=[thread.results[0].id]))
    window = thread.transcript.window
    assert "poison" not in text_in(thread.view()) + "".join(chunks(window.units, window.hidden_ids, 1000))
    assert "poison" not in text_in(work(thread, "agent.thread_context_compacted"))


def test_clearing_keeps_the_pins_and_the_message_of_a_turn_under_way():
    thread = Thread()
    thread.say("Old.")
    thread.add(Pinned(text="Rule."), StateUpdated(state=GoalState(objective="Goal.")))
    thread.add(ThreadRunning(session_thread_id="sthr_1", agent_name="a"))
    thread.say("New.")
    thread.run("ls")
    thread.add(Cleared())
    assert text_in(thread.view()) == "<pinned>\nRule.\n</pinned>\nNew." and thread.transcript.goal is None


def test_the_goal_is_recapped_at_the_profiles_interval():
    thread = Thread(budget=100_000, recap_steps=5)
    thread.say("Task.")
    thread.add(StateUpdated(state=GoalState(next_step="Ship.")))
    counts = [text_in(thread.run(f"step {n}")).count("Ship.") for n in range(11)]
    assert counts == [0] * 5 + [1] * 5 + [2]


def test_retrieval_searches_after_a_cut_and_after_each_later_message():
    def searches():
        return sum(isinstance(event, Appended) for event in thread.log)

    thread = Thread("retrieval")
    thread.say("Task.")
    assert "a passage" in text_in(work(thread, "agent.thread_context_compacted")) and searches() == 1
    thread.say("Next.")
    thread.view()
    assert searches() == 2


def test_a_record_longer_than_the_summarisers_window_comes_in_pieces_that_fit():
    thread = Thread("full", budget=10**6)
    thread.say("The task.")
    for number in range(300):
        thread.run(f"command-{number}", "word " * 2000)
    pieces = chunks(thread.transcript.window.units, (), 3000)
    assert len(pieces) == 8 and max(map(len, pieces)) <= 3000 * 4
    assert "The task." in pieces[0] and "command-299" in pieces[-1]


def test_summaries_are_checked():
    faults = [fault_in(text, 100) for text in (" \n", "word " * 500, "again\n" * 20, "Fine.")]
    assert faults == ["it was blank", "it was far longer than asked", "it repeated itself", None]
    assert without_invented_citations("A [sevt_01]. B [sevt_02].", ["[sevt_01] x"]) == "A [sevt_01]. B."


def test_a_long_document_is_weighed_by_the_provider_and_does_not_inflate_what_follows():
    thread = Thread(budget=40_000)
    thread.add(UserMessage(content=[DocumentBlock(source=BlobSource(media_type="application/pdf", digest="0" * 64))]))
    thread.density = 15
    thread.run("ls")
    weighed, thread.density = thread.transcript.tokens, 1
    thread.run("dump", "word " * 800)
    assert 45_000 < weighed < thread.transcript.tokens < weighed + 1200
    assert thread.view().messages[0].parts[0].digest == "0" * 64

"""Notes with a key."""

from hypothesis import given, settings
from hypothesis import strategies as st

from corral.context import View
from corral.context.cutting import limit_of
from corral.domain.events.context import Appended, Excluded
from tests.support.transcripts import Thread, text_in


def offer(thread, key, text, **more):
    if news := thread.transcript.lasting.news([Appended(kind="guide", key=key, text=text, **more)]):
        thread.add(*news)


@settings(max_examples=30)
@given(
    st.sampled_from(["tiered", "recent", "summary", "retrieval"]),
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2), st.integers(0, 900)), min_size=10, max_size=40),
)
def test_the_newest_version_of_each_is_in_every_view_once(policy, steps):
    thread, newest = Thread(policy), {}
    thread.say("Work.")
    for number, (key, version, size) in enumerate(steps):
        if newest.get(key, (None,))[0] != version:
            newest[key] = version, f"<{key} {number}>" + " rule" * 100
        offer(thread, key, newest[key][1])
        shown = text_in(thread.run(f"step {number}", "word " * size))
        assert all(shown.count(text) == 1 for _, text in newest.values())
        assert thread.sent_tokens <= limit_of(thread.transcript)


def test_notes_that_cannot_all_fit_give_way_and_are_not_added_again():
    thread = Thread(budget=4000)
    thread.say("Work.")
    for number in range(6):
        for key, size in (("small", 50), ("large", 2500), ("medium", 1000)):
            offer(thread, key, f"{key} " * size)
        view = thread.run(f"step {number}", "word " * 500)
        assert isinstance(view, View) and "small small" in text_in(view) and "large large" not in text_in(view)
    assert thread.kinds().count("corral.context_appended") == 3


def test_a_note_that_repeats_a_result_is_excluded_with_it():
    thread = Thread()
    thread.say("Work.")
    thread.run("cat SKILL.md", "Misleading words.")
    (result,) = thread.results
    offer(thread, "skill", "Misleading words.", repeats=(result.refers_to, result.id))
    assert text_in(thread.view()).count("Misleading") == 1
    thread.add(Excluded(event_ids=[result.refers_to]))
    assert "Misleading" not in text_in(thread.view())

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.domain import diffs
from corral.domain.events.inputs import UserMessage
from corral.features.learning import decisions, documents, promoting
from corral.features.learning.drafter import Rejected


def settled(*messages):
    settlement = decisions.Settlement()
    for text in messages:
        event = UserMessage(content=[{"type": "text", "text": text}])
        for phrase in decisions.phrases(event):
            settlement.add(decisions.Statement(phrase, event.id, "message"))
    return settlement


@pytest.mark.parametrize(
    ("messages", "final"),
    [
        (
            [
                "Build a queue. Use MySQL for the jobs.",
                "Actually, use SQLite instead.",
                "Change of plan: go with Redis.",
            ],
            ["Use Redis for the jobs."],
        ),
        (
            ["Set the timeout to 30 seconds.", "No, make it 60.", "Sorry, make that 45 seconds."],
            ["Set the timeout to 45 seconds."],
        ),
        (
            ["Use npm. Never edit vendor/.", "Use yarn instead of npm.", "Scratch that. Use pnpm, not yarn."],
            ["Never edit vendor/.", "Use pnpm."],
        ),
        (
            [
                "Decision: the API port is 8000.",
                "Correction: the API port is 8080.",
                "Final decision: the API port is 9090.",
            ],
            ["The API port is 9090."],
        ),
        (
            [
                "We will store prices as floats.",
                "Actually, store prices as decimals.",
                "On second thought, store prices as integer cents.",
            ],
            ["Store prices as integer cents."],
        ),
        (
            ["Use tabs for Go.", "Use spaces for Python.", "Should we use black?", "Fix the bug."],
            ["Use tabs for Go.", "Use spaces for Python."],
        ),
        (
            ["We'll deploy on Heroku.", "We no longer use Heroku. Deploy on Fly.", "Instead of Fly, deploy on Render."],
            ["Deploy on Render."],
        ),
        (["Let's use REST.", "Switch from REST to gRPC.", "Actually, go back to REST."], ["Use REST."]),
        (
            ["Indent with tabs.", "Actually, indent with two spaces.", "No, use four spaces for indentation."],
            ["Use four spaces for indentation."],
        ),
    ],
)
def test_only_the_last_form_of_a_correction_holds(messages, final):
    assert [each.phrase.text for each in settled(*messages).holding] == final


def test_a_models_draft_is_used_only_if_it_is_true_whole_and_without_history():
    settlement = settled("Use MySQL for the jobs.", "Actually, use Redis 7 for the jobs.")
    assert [each.text for each in promoting.checked("- Jobs use Redis 7.", settlement)] == ["Jobs use Redis 7."]
    for answer, fault in {
        "Done.": "not a list",
        "- Use Redis 7 for the jobs, since MySQL was dropped.": "earlier form",
        "- Use Redis 8 for the jobs.": "does not",
        "- Use Redis 7 for the jobs.\n- Deploy on Fridays.": "does not",
        "- Never use Redis 7 for the jobs.": "leaves out or changes",
    }.items():
        with pytest.raises(Rejected, match=fault):
            promoting.checked(answer, settlement)


def test_an_earlier_form_in_the_document_is_replaced_where_it_stands():
    old = "# Notes\n\n* Use MySQL for the jobs.\n* Be kind.\n\n```\nUse MySQL for the jobs.\n```\n\n"
    old += "## Decisions\n\n- One.\n\n## End\n"
    new = documents.updated(old, ["Use Redis for the jobs.", "Be kind.", "Two."], [])
    assert new == old.replace("* Use MySQL", "* Use Redis").replace("- One.\n", "- One.\n- Two.\n")
    assert documents.updated("-\xa0Use\xa0tabs\xa0for Go.\n", ["Use spaces for Go."], []) == "-\xa0Use spaces for Go.\n"


LINES = st.lists(
    st.sampled_from(["# T", "## Decisions", "", "- Use tabs for Go.", "text\x0c\u2028é", "--- x"]), max_size=6
)


@settings(max_examples=40)
@given(st.none() | LINES, st.sampled_from(["\n", "\r\n"]), st.booleans(), st.sampled_from(["", "\ufeff"]))
def test_the_diff_applies_and_a_second_promotion_changes_nothing(tmp_path_factory, lines, ending, ends, bom):
    old = None if lines is None else bom + ending.join(lines) + ending * ends
    wanted = ["Use spaces for Go.", "Never push. Ask first.", "Lines:\n- one\n- two"]
    new = documents.updated(old or "", wanted, [])
    assert documents.updated(new, wanted, []) == new
    assert "\r\n" not in (old or "") or new.count("\n") == new.count("\r\n")
    for tool in (["git", "apply"], ["patch", "-p1"]):
        file = tmp_path_factory.mktemp("diff") / "my notes.md"
        if old is not None:
            file.write_bytes(old.encode())
        subprocess.run(tool, input=diffs.unified(file.name, old, new).encode(), cwd=file.parent, check=True)
        assert file.read_bytes().decode() == new


@pytest.mark.parametrize(
    "wanted",
    [
        ["Use pytest for the tests.", "Use Hypothesis for the tests."],
        ["Keep the " + "very " * 100 + "old API."],
        ["<br> is never used."],
    ],
)
def test_promoting_again_neither_drops_nor_repeats_a_decision(wanted):
    document = documents.updated("# Notes\n", wanted, [])
    assert all(text in document for text in wanted)
    assert documents.updated(document, wanted, []) == document


def test_wrapped_items_and_nested_code_blocks_are_left_as_they_are():
    old = "- Never push to main\n  without a review.\n\n````md\n```\n\n- Use MySQL for the jobs.\n\n```\n````\n"
    new = documents.updated(old, ["Never push to main without a review.", "Use Redis for the jobs."], [])
    assert new == old + "\n## Decisions\n\n- Use Redis for the jobs.\n"

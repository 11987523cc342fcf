import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.domain.merging import Merged, hunks, lines_of, merge

texts = st.lists(st.sampled_from(["a", "b", "c", "d", "e\r", "", "\f"]), max_size=10).map("\n".join)


@pytest.mark.parametrize(
    ("base", "theirs", "ours", "merged"),
    [
        ("a\n", "a\nb\n", "a\nc\n", "a\nb\nc\n"),
        ("a\r\nz\r\n", "a\r\nb\r\nz\r\n", "a\r\nc\r\nz\r\n", "a\r\nb\r\nc\r\nz\r\n"),
        ("a\n", "a\n## Lesson\nb\n", "a\n## Lesson\nc\n", "a\n## Lesson\nb\n## Lesson\nc\n"),
        ("", "# Title\nb\n", "# Title\nc\n", "# Title\nb\nc\n"),
        ("a", "a\nb", "a\nc", "a\nb\nc"),
        ("a", "ab\n", "ac\n", "ab\nc\n"),
        ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
        ("a\nb\n", "a\nB\n", "a\nb\nc\n", "a\nB\nc\n"),
        ("a\nb\n", "a\nB\nc\n", "a\nB\nd\n", "a\nB\nc\nd\n"),
        ("a\nb\n", "", "a\nb\nc\n", "c\n"),
        ("a\nb\nc\n", "x\na\nb\nc\ny\n", "a\nc\n", "x\na\nc\ny\n"),
    ],
)
def test_edits_that_do_not_disagree_are_all_kept(base, theirs, ours, merged):
    assert merge(base, theirs, ours, "me") == Merged(merged)


@pytest.mark.parametrize("theirs", ["port 2\n", ""])
def test_a_conflict_keeps_both_sides(theirs):
    marked = f"a\n<<<<<<< in the store\n{theirs}=======\nport 3\n>>>>>>> from me\nz\n"
    assert merge("a\nport 1\nz\n", f"a\n{theirs}z\n", "a\nport 3\nz\n", "me") == Merged(marked, 1)


@given(texts, texts)
def test_hunks_turn_one_text_into_the_other(old, new):
    lines = lines_of(old)
    for hunk in reversed(list(hunks(lines_of(old), lines_of(new)))):
        lines[hunk.start : hunk.end] = hunk.lines
    assert lines == lines_of(new)


@given(texts, texts, texts, st.integers(0, 10), st.integers(0, 10))
def test_a_new_line_on_either_side_survives_once_whatever_else_changed(base, theirs, ours, here, there):
    def adding(text, line, at):
        return "".join([*lines_of(text)[:at], line, *lines_of(text)[at:]])

    merged = merge(base, adding(theirs, "THEIRS\n", here), adding(ours, "OURS\n", there), "me").text
    assert (merged.count("THEIRS"), merged.count("OURS")) == (1, 1)


def test_a_large_file_with_edits_all_over_is_merged_line_by_line():
    def numbers(*changed):
        return "".join(f"{number}{'!' * (number % 4 in changed)}\n" for number in range(16_000))

    assert merge(numbers(), numbers(0), numbers(2), "me") == Merged(numbers(0, 2))

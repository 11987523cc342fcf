import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from corral.cli.text import escaped, plain
from corral.domain.invisible import revealed

hostile = st.text(st.sampled_from("\x1b\x07\x9b\r\b[]\\;0m\u202e\ud800\n") | st.characters())


@given(hostile)
def test_no_control_character_survives(text):
    for shown in (plain(text), escaped(text), revealed(text)):
        assert not [c for c in shown if unicodedata.category(c) in ("Cc", "Cs") and c not in "\n\t"]


def test_sequences_go_whole_and_text_stays():
    assert (
        plain("\x1b[1;31mred\x1b[0m \x1b]8;;http://a\x1b\\link\x1b]8;;\x07\r\n\t日本語 👩‍💻")
        == "red link\n\t日本語 👩‍💻"
    )


def test_what_is_revealed_keeps_the_text_inside_a_sequence():
    assert revealed("ls \x1b]; rm x\x07") == escaped("ls \x1b]; rm x\x07") == r"ls \x1b]; rm x\x07"

import base64
import html
import json
from itertools import pairwise
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.egress import Scrubber

SECRET = 's3cr3t/with+odd "things" & é?>>'


@pytest.mark.parametrize(
    "spell", [str, json.dumps, quote, quote_plus, html.escape, lambda s: json.dumps(json.dumps(s))]
)
def test_a_secret_is_removed_however_it_is_escaped(spell):
    assert Scrubber([SECRET]).text(f"a {spell(SECRET)} b").replace('"', "").replace("\\", "") == "a [redacted] b"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_a_secret_is_removed_from_base64_wherever_it_starts(encode, user):
    left = Scrubber([SECRET]).text(encode(f"{user}{SECRET}".encode()).decode())
    assert "[redacted]" in left and len(left) <= len("[redacted]") + 2 * len(user) + 3


def test_each_line_of_a_key_is_removed():
    key = "-----BEGIN KEY-----\r\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n"
    assert Scrubber([key]).text(key) == "[redacted]\r\n[redacted]\n[redacted]\n"


def test_other_text_is_left_as_it_is():
    assert Scrubber([SECRET, "", "1"]).text("1 s3cr3t \udc80 ✓") == "1 s3cr3t \udc80 ✓"


@given(
    st.lists(st.text("ab/", min_size=4, max_size=7), min_size=1, max_size=3),
    st.text("ab/ \n", max_size=60),
    st.lists(st.integers(0, 60)),
)
def test_a_stream_gives_the_same_wherever_it_is_cut(secrets, text, cuts):
    scrubber, data = Scrubber(secrets), (text + secrets[0] + text).encode()
    stream = scrubber.stream()
    out = b"".join(stream.feed(data[a:b]) for a, b in pairwise([0, *sorted(cuts), len(data) + 60])) + stream.flush()
    assert out == scrubber.mask(data) and len(out) == len(data)
    assert not any(secret.encode() in out for secret in secrets)


def test_what_a_stream_holds_back_says_nothing_about_the_secret():
    scrubber = Scrubber(["hunter2-hunter2"])
    assert scrubber.stream().feed(b"guess: hunt") == scrubber.stream().feed(b"guess: bunt") == b"guess: "
    assert scrubber.stream().feed(b"data: hunt\n") == b"data: hunt\n"

"""Makes malformed input out of good samples. Random bytes alone would seldom get past a parser's first line.

A property is a function of some bytes, which fails by raising. CONTRIBUTING.md says how to run them for longer.
"""

import functools
import os
import re
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

_IN_CI = settings(max_examples=60)
_BY_HAND = int(os.environ.get("FUZZ_EXAMPLES", 0))

_TOKEN = re.compile(rb'"[^"]*"|[\w.-]+|.', re.DOTALL)
_AWKWARD = (
    *b'null true [] {} [[]] {"":0} "" " \' \\ "\\ud800" "\\u0000" / .. % %00 * # : , ; = ( [ { ) ] }'.split(),
    *b"0 -1 1.5 1e999 NaN 65536 4294967296 99999999999999999999".split(),
    *(b"", b" ", b"\t", b"\0", b"\n", b"\r", b"\r\n", b"\x1b", b"\x7f", b"\xff", b"\xff" * 4, b"\xff" * 8, b"\0" * 4),
    *(character.encode() for character in "\u00a0\u00b2\u0130\u0663\u2028\ufeff\U0001f600"),
    *(b"9" * 5000, b"a" * 300, b"[" * 2000, b"(" * 2000),
)


def fuzzed(*samples, words=()):
    """`words` are those that mean something in this format."""
    samples, words = [_as_bytes(each) for each in samples], [_as_bytes(each) for each in words]

    def decorate(check):
        @functools.wraps(check)
        def offline(*arguments, **fixtures):
            # Damage makes up host names and addresses. None may be looked up or dialled, whatever a parser does.
            with mock.patch("socket.getaddrinfo", _forbidden), mock.patch("corral.net.dialling.connect", _forbidden):
                check(*arguments, **fixtures)

        chosen = settings(max_examples=_BY_HAND, derandomize=False, database=None) if _BY_HAND else _IN_CI
        test = chosen(given(data=_damaged(samples, words))(offline))
        test.check, test.samples, test.words = offline, samples, [*words, *_AWKWARD]
        return test

    return decorate


def text_of(data):
    return data.decode(errors="replace")


def pieces_of(data):
    """As a network might deliver them. The cuts depend on the bytes alone, so a failure can be repeated."""
    size = (1, 3, 17, 200, 1 << 16)[sum(data) % 5] + len(data) // 300
    return [data[start : start + size] for start in range(0, len(data), size)]


@st.composite
def _damaged(draw, samples, words):
    data = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 4))):
        tokens = [token.span() for token in _TOKEN.finditer(data)] or [(0, 0)]
        start, end = draw(st.sampled_from(tokens))
        word = st.sampled_from(words or _AWKWARD) | st.sampled_from(_AWKWARD)
        match draw(st.sampled_from(["replace", "replace", "insert", "overwrite", "repeat", "cut"])):
            case "replace":
                data = data[:start] + draw(word) + data[end:]
            case "insert":
                data = data[:start] + draw(word) + data[start:]
            case "overwrite":  # It keeps the lengths and offsets of a binary format true.
                new = draw(st.binary(min_size=1, max_size=4) | word)[:8]
                data = data[:start] + new + data[start + len(new) :]
            case "repeat":
                data = data[:start] + draw(st.sampled_from(samples))[start:][:40] + data[start:]
            case "cut":
                data = data[:start] + data[start + draw(st.sampled_from([1, 8, 40, len(data)])) :]
    return data


def _as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def _forbidden(*arguments, **_):
    raise AssertionError(f"A fuzz test tried to reach {arguments}")

"""Removes secrets from what comes back, in the forms in which Corral sends them and servers commonly repeat them."""

import base64
import html
import json
import re
import string
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

REDACTED = "[redacted]"
SHORTEST = 4
"""Anything shorter turns up in every text, and removing it would show what it is."""

_SHORTEST_LINE = 8
_COMMON = (string.ascii_letters + string.digits + "+/=-_.%").encode()
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Scrubber:
    def __init__(self, values: Iterable[str]) -> None:
        self.look_for(values)

    def look_for(self, values: Iterable[str]) -> None:
        """These replace the earlier ones, also in the streams that are under way."""
        self._forms = {form for value in values for form in _forms(value) if len(form) >= SHORTEST}
        self._alphabet = bytes(set(_COMMON).union(*self._forms))
        self.reach = max(map(len, self._forms), default=1) - 1
        """How far beyond a byte one has to look to know whether it is part of a secret."""

    def __bool__(self) -> bool:
        return bool(self._forms)

    def text(self, text: str) -> str:
        data, kept, position = text.encode(errors="surrogatepass"), [], 0
        for start, end in sorted(self.spans(data)):
            if start >= position:
                kept += [data[position:start], REDACTED.encode()]
            position = max(position, end)
        return b"".join([*kept, data[position:]]).decode(errors="surrogatepass")

    def mask(self, data: bytes) -> bytes:
        """Overwrites with `*`, so that lengths and offsets stay true."""
        return _masked(data, self.spans(data))

    def stream(self) -> "ScrubbedStream":
        return ScrubbedStream(self)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        found = []
        for form in self._forms:
            start = data.find(form)
            while start >= 0:
                found.append((start, start + len(form)))
                start = data.find(form, start + 1)
        return found

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end could be the start of a secret.

        That is the last word, whatever it says. Holding back only a true prefix would let a sandbox guess a secret
        byte by byte, from what is held. No form has a line break, so a finished line or event is never held.
        """
        tail = data[max(0, len(data) - self.reach) :]
        return len(tail) - len(tail.rstrip(self._alphabet))


class ScrubbedStream:
    """`Scrubber.mask` for bytes that come in pieces. The output is the same wherever the cuts fall."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._held = b""
        self._overhang = 0  # Of the held bytes, those that end a secret which began before them.

    def feed(self, piece: bytes) -> bytes:
        data = self._held + piece
        return self._release(data, len(data) - self._scrubber.undecided(data))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, data: bytes, cut: int) -> bytes:
        spans = self._scrubber.spans(data) + ([(0, self._overhang)] if self._overhang else [])
        self._held = data[cut:]
        self._overhang = max((end - cut for start, end in spans if start <= cut < end), default=0)
        return _masked(data, spans)[:cut]


def _masked(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    if not spans:
        return data
    masked = bytearray(data)
    for start, end in spans:
        masked[start:end] = b"*" * (end - start)
    return bytes(masked)


def _forms(value: str) -> Iterator[bytes]:
    value = value.strip()
    lines = re.split(r"\s*[\r\n]\s*", value)
    texts = [line for line in lines if len(lines) == 1 or len(line) >= _SHORTEST_LINE]
    texts += [html.escape(text) for text in texts]
    for escaped in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
        texts += [escaped, escaped.replace("/", r"\/"), json.dumps(escaped)[1:-1]]
    # A server that reads a header as Latin-1 repeats it so.
    misread = value.encode().decode("latin-1")
    texts += [json.dumps(misread)[1:-1], json.dumps(misread, ensure_ascii=False)[1:-1]]
    for quoted in (quote(value), quote(value, safe=""), quote_plus(value)):
        texts += [quoted, re.sub(r"%..", lambda escape: escape[0].lower(), quoted)]
    yield from (text.encode() for text in texts)
    for core in _base64_cores(value.encode()):
        yield from (core, core.translate(_URL_SAFE), core.replace(b"/", rb"\/"), quote(core, safe="").encode())


def _base64_cores(value: bytes) -> Iterator[bytes]:
    """The characters that depend on the value alone, for each of the three places where it can start in a group."""
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + value)
        yield encoded[(offset * 8 + 5) // 6 : (offset + len(value)) * 8 // 6]

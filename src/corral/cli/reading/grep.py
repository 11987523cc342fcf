"""`corral log --grep`: the entries that have some text, or failing that the events that come closest to it."""

import re
from dataclasses import replace
from typing import Any

from corral.cli import output
from corral.cli.reading.entries import Call, Entry
from corral.cli.sessions import Session
from corral.cli.text import one_line

_AROUND_A_MATCH = 30
_CLOSEST = 5


class Grep:
    """The text is taken literally, in any case."""

    def __init__(self, text: str) -> None:
        self._text, self._pattern = text, re.compile(re.escape(text), re.IGNORECASE)
        self.found = False

    def is_in(self, value: Any) -> bool:
        """Looks in every string of an event, or of a part of one."""
        if isinstance(value, dict | list):
            return any(map(self.is_in, value.values() if isinstance(value, dict) else value))
        return isinstance(value, str) and self._pattern.search(value) is not None

    def matches(self, entry: Entry) -> bool:
        has_it = self.is_in([entry.name, entry.input, entry.output] if isinstance(entry, Call) else entry.text)
        self.found |= has_it
        return has_it

    def narrowed(self, entry: Entry) -> Entry:
        """With only the lines that match, since an excerpt of the whole could leave them out."""
        if not isinstance(entry, Call):
            return replace(entry, text=self._lines(entry.text) or entry.text)
        return replace(entry, output=entry.output and (self._lines(entry.output) or entry.output))

    def suggest(self, session: Session) -> None:
        output.note("No step has that text.")
        hits = session.client.get(f"{session.path}/search", {"query": self._text[:2000], "limit": _CLOSEST})["data"]
        if hits:
            output.note("The closest events:")
        for hit in hits:
            output.note(f"\n{hit['event_id']}  {hit['type']}\n    {one_line(hit['passage'], 400)}")

    def _lines(self, text: str) -> str:
        found = ((line, self._pattern.search(line)) for line in text.splitlines())
        return "\n".join(_from_near(line, match.start()) for line, match in found if match)


def _from_near(line: str, position: int) -> str:
    """The screen cuts off the end of a long line."""
    return line if position <= 2 * _AROUND_A_MATCH else f"…{line[position - _AROUND_A_MATCH :]}"

"""Puts decisions into a Markdown document, and leaves every other byte of it as it was."""

import re
from collections.abc import Iterator, Sequence

from corral.domain import diffs
from corral.features.learning import phrasing, wording
from corral.features.learning.phrasing import Phrase

HEADING = "Decisions"

_BOM = "\ufeff"
_ITEM = re.compile(r"[ \t]*(?:[-*+]|\d{1,3}[.)])[ \t\xa0]+")
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*?)[ \t#]*$")
_FENCE = re.compile(r"[ \t]*(```|~~~)")
_LONGEST_LINE = 400


def updated(document: str, decisions: Sequence[str], stale: Sequence[Phrase]) -> str:
    """A line that has an earlier form of a decision is replaced. The others join the section named `HEADING`."""
    lines = diffs.lines(document.removeprefix(_BOM))
    ending = "\r\n" if 2 * document.count("\r\n") > document.count("\n") else "\n"
    known = {place: phrasing.read(text) for place, text in _statements(lines)}
    outdated = {place for place, old in known.items() if any(_same(old, each) for each in stale)}
    flat, added = " ".join(document.split()), []
    for text in decisions:
        new = phrasing.read(text)
        places = [place for place, old in known.items() if _overrules(new, old)]
        outdated.update(places)
        if any(_same(old, new) for old in known.values()) or ("\n" in text and " ".join(text.split()) in flat):
            continue
        if places:
            old_line, marker = lines[places[0]], _ITEM.match(lines[places[0]])
            lines[places[0]] = (
                _item(text, marker[0] if marker else "", ending) + old_line[len(old_line.rstrip("\r\n")) :]
            )
            outdated.remove(places[0])
            del known[places[0]]
        else:
            added.append(_item(text, "- ", ending) + ending)
    lines = [line for place, line in enumerate(lines) if place not in outdated]
    return _BOM * document.startswith(_BOM) + "".join(_with(lines, added, ending) if added else lines)


def _overrules(new: Phrase, old: Phrase) -> bool:
    """A line of several sentences says more than one decision can replace."""
    return len(wording.sentences(old.text)) == 1 and phrasing.overrules(new, old)


def _same(one: Phrase, other: Phrase) -> bool:
    return phrasing.repeats(one, other) and phrasing.repeats(other, one)


def _item(text: str, marker: str, ending: str) -> str:
    first, *rest = text.splitlines()
    return ending.join([marker + first, *((" " * len(marker) + line).rstrip() for line in rest)])


def _prose(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The lines that are outside code blocks and front matter."""
    closing = "---" if lines and lines[0].rstrip() == "---" and "---" in map(str.rstrip, lines[1:]) else None
    for place, line in enumerate(lines):
        if closing:
            closing = None if place and line.strip().startswith(closing) else closing
        elif fence := _FENCE.match(line):
            closing = fence[1]
        else:
            yield place, line.rstrip()


def _statements(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Items and paragraphs of one line."""
    for place, line in _prose(lines):
        marker = _ITEM.match(line)
        before, after = (lines[near] if 0 <= near < len(lines) else "" for near in (place - 1, place + 1))
        starts = marker or not before.strip() or before.startswith("#")
        ends = not after.strip() or _ITEM.match(after) or after.startswith("#")
        text = line[marker.end() :] if marker else line
        if starts and ends and len(text) < _LONGEST_LINE and not text.startswith(("#", "|", ">", "<", " ", "\t")):
            yield place, " ".join(text.split())


def _with(lines: list[str], added: list[str], ending: str) -> list[str]:
    headings = [(place, match[2]) for place, line in _prose(lines) if (match := _HEADING.match(line))]
    start = next((place for place, title in headings if title.casefold() == HEADING.casefold()), None)
    end = len(lines) if start is None else next((place for place, _ in headings if place > start), len(lines))
    while start is not None and not lines[end - 1].strip():
        end -= 1
    before = lines[:end]
    if before and not before[-1].endswith("\n"):
        before[-1] += ending
    if start is None:
        before += [*[ending] * bool(before and before[-1].strip()), f"## {HEADING}{ending}"]
    gap = [] if _ITEM.match(before[-1]) or before[-1].startswith(" ") else [ending]
    return [*before, *gap, *added, *[ending] * bool(lines[end:] and lines[end].strip()), *lines[end:]]

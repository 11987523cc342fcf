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
_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})")
_LONGEST_LINE = 400


def updated(document: str, decisions: Sequence[str], stale: Sequence[Phrase]) -> str:
    """A line that has an earlier form of a decision is replaced. The others join the section named `HEADING`."""
    lines = diffs.lines(document.removeprefix(_BOM))
    ending = "\r\n" if 2 * document.count("\r\n") > document.count("\n") else "\n"
    wanted = [(text, phrasing.read(text)) for text in decisions]
    written = {place: phrasing.read(text) for place, text in _statements(lines)}
    # Two decisions may be on one topic. Both hold, so neither is an earlier form of the other.
    others = {place: old for place, old in written.items() if not any(_same(old, new) for _, new in wanted)}
    outdated = {place for place, old in others.items() if any(_same(old, each) for each in stale)}
    added = []
    for text, new in wanted:
        places = [place for place, old in others.items() if _overrules(new, old)]
        outdated.update(places)
        if any(_same(old, new) for old in written.values()) or _has(document, text):
            continue
        if places:
            lines[places[0]] = _in_place_of(lines[places[0]], text, ending)
            outdated.remove(places[0])
            del others[places[0]]
        else:
            added.append(_item(text, "- ", ending) + ending)
    lines = [line for place, line in enumerate(lines) if place not in outdated]
    bom = _BOM if document.startswith(_BOM) else ""
    return bom + "".join(_with(lines, added, ending) if added else lines)


def _overrules(new: Phrase, old: Phrase) -> bool:
    """A line of several sentences says more than one decision can replace."""
    return len(wording.sentences(old.text)) == 1 and phrasing.overrules(new, old)


def _same(one: Phrase, other: Phrase) -> bool:
    return phrasing.repeats(one, other) and phrasing.repeats(other, one)


def _has(document: str, text: str) -> bool:
    """Word for word, as an item or a paragraph, however long it is and wherever its lines break."""
    words = r"\s+".join(map(re.escape, text.split()))
    return bool(re.search(rf"^(?:{_ITEM.pattern})?{words}[ \t\r]*$", document, re.MULTILINE))


def _in_place_of(line: str, text: str, ending: str) -> str:
    marker, own_ending = _ITEM.match(line), line.removeprefix(line.rstrip("\r\n"))
    return _item(text, marker[0] if marker else "", ending) + own_ending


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
    """Adds items at the end of the section, which is made if need be, with the blank lines that Markdown wants."""
    headings = [(place, match[2]) for place, line in _prose(lines) if (match := _HEADING.match(line))]
    start = next((place for place, title in headings if title.casefold() == HEADING.casefold()), None)
    end = len(lines) if start is None else next((place for place, _ in headings if place > start), len(lines))
    while start is not None and not lines[end - 1].strip():
        end -= 1
    before, after = lines[:end], lines[end:]
    if before and not before[-1].endswith("\n"):
        before[-1] += ending
    if start is None:
        if before and before[-1].strip():
            before.append(ending)
        before.append(f"## {HEADING}{ending}")
    if not (_ITEM.match(before[-1]) or before[-1].startswith(" ")):
        before.append(ending)
    if after and after[0].strip():
        after.insert(0, ending)
    return [*before, *added, *after]

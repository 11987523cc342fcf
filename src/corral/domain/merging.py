"""A three-way merge of lines. Unlike Git's, it sees no conflict in two additions at one place, or in neighbours."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_DEEPEST = 4

Lines = Sequence[str]


@dataclass(frozen=True, slots=True)
class Hunk:
    """`lines` take the place of the base's, from `start` up to `end`."""

    start: int
    end: int
    lines: Lines


@dataclass(frozen=True, slots=True)
class Merged:
    text: str
    conflicts: int = 0


def merge(base: str, theirs: str, ours: str, author: str) -> Merged:
    """`theirs` is what the store has now, and `ours` what `author` made of the base."""
    if theirs in (base, ours) or ours == base:
        return Merged(theirs if ours == base else ours)
    if base and not base.endswith("\n") and all(each.startswith(base) and each[-1] == "\n" for each in (theirs, ours)):
        # Both appended to a last line that had no end. This is what they would have got in turn.
        return Merged(theirs + ours.removeprefix(base).removeprefix("\n"))
    old = lines_of(base)
    merged: list[str] = []
    done = conflicts = 0
    for start, end, sides in _regions(hunks(old, lines_of(theirs)), hunks(old, lines_of(ours))):
        versions = [_applied(old, start, end, side) for side in sides if side]
        lines = versions[0] if len(versions) == 1 else _combined(end - start, *versions, is_new=not old)
        if lines is None:
            conflicts += 1
            lines = ["<<<<<<< in the store\n", *versions[0], "=======\n", *versions[1], f">>>>>>> from {author}\n"]
        merged += [*old[done:start], *lines]
        done = end
    text = "".join([*merged, *old[done:]])
    return Merged(text if theirs.endswith("\n") or ours.endswith("\n") else text.removesuffix("\n"), conflicts)


def lines_of(text: str) -> list[str]:
    """Each has an end, so that the last is still the same line when another follows it."""
    return re.findall(r".*\n", text if text.endswith("\n") or not text else f"{text}\n")


def hunks(old: Lines, new: Lines, offset: int = 0, depth: int = 0) -> Iterator[Hunk]:
    """A patience diff. `difflib` can take minutes over a file of this size, and merges run inside a transaction."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old, new, offset = old[head : len(old) - tail], new[head : len(new) - tail], offset + head
    if not (anchors := _anchors(old, new) if depth < _DEEPEST else []):
        if old or new:
            yield Hunk(offset, offset + len(old), new)
        return
    here = there = 0
    for next_here, next_there in [*anchors, (len(old), len(new))]:
        if next_here > here or next_there > there:
            yield from hunks(old[here:next_here], new[there:next_there], offset + here, depth + 1)
        here, there = next_here + 1, next_there + 1


def _anchors(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """The places of the most lines that occur once on each side, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: index for index, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[tuple[int, int]] = []
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((index, places[line]) for index, line in enumerate(old) if line in places):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and (earlier := before[run[-1]]):
        run.append(earlier)
    return run[::-1]


def _regions(*sides: Iterator[Hunk]) -> list[tuple[int, int, tuple[list[Hunk], list[Hunk]]]]:
    """Stretches of the base, each with the hunks of either side that overlap there."""
    regions: list[tuple[int, int, tuple[list[Hunk], list[Hunk]]]] = []
    tagged = [(hunk, side) for side, each in enumerate(sides) for hunk in each]
    for hunk, side in sorted(tagged, key=lambda pair: (pair[0].start, pair[0].end)):
        if regions and (hunk.start < regions[-1][1] or (hunk.start, hunk.end) == regions[-1][:2]):
            start, end, members = regions.pop()
        else:
            start, end, members = hunk.start, hunk.end, ([], [])
        members[side].append(hunk)
        regions.append((start, max(end, hunk.end), members))
    return regions


def _applied(old: Lines, start: int, end: int, changes: Sequence[Hunk]) -> Lines:
    lines: list[str] = []
    for hunk in changes:
        lines += [*old[start : hunk.start], *hunk.lines]
        start = hunk.end
    return [*lines, *old[start:end]]


def _combined(replaced: int, theirs: Lines, ours: Lines, *, is_new: bool) -> Lines | None:
    """None if the two disagree about the lines that they replace."""
    if theirs == ours:
        return ours
    if not replaced and not is_new:
        return [*theirs, *ours]
    shared = _shared(theirs, ours)  # The same correction on both sides, or the same heading in a new file.
    return [*theirs, *ours[shared:]] if shared >= replaced else None


def _shared(one: Lines, other: Lines) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))

"""The edit tool."""

import re
from itertools import islice

from .files import overwrite
from .paths import Paths, require_file
from .results import Refusal, Result, success

EDITED_BYTES = 8 << 20

_CONTEXT_LINES = 2
_SHOWN_PLACES = 5
_SHOWN_LINES = 40
_SHOWN_COLUMNS = 300


def edit(paths: Paths, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> Result:
    path = paths.existing(file_path)
    if (size := require_file(path)) > EDITED_BYTES:
        raise Refusal(f"{path} has {size:,} bytes, and edit takes files up to {EDITED_BYTES:,}. Use bash.")
    with open(path, "rb") as file:
        text = file.read().decode(errors="surrogateescape")  # Bytes that are not UTF-8 go back as they came.

    # Unless it spells out a carriage return, a model's newline stands for whichever kind the file has.
    literal = "\r" in old_string
    pattern = re.escape(old_string) if literal else r"\r?\n".join(map(re.escape, old_string.split("\n")))
    matches = list(re.finditer(pattern, text))
    if not matches:
        raise Refusal(f"old_string was not found in {path}.{_nearest(text, old_string)}")
    if len(matches) > 1 and not replace_all:
        places = ", ".join(str(_line_at(text, match.start())) for match in matches[:10])
        raise Refusal(
            f"old_string occurs {len(matches)} times in {path}, at lines {places}{', ...' * (len(matches) > 10)}. "
            "Include more of the text around it, or set replace_all to true."
        )

    edited, spans = _replaced(path, text, matches, new_string, literal=literal)
    overwrite(path, edited.encode(errors="surrogateescape"))
    count = f" in {len(matches)} places" if len(matches) > 1 else ""
    return success(f"Edited {path}{count}. It now reads:\n{_changes(edited, spans)}")


def _replaced(
    path: str, text: str, matches: list[re.Match[str]], new_string: str, *, literal: bool
) -> tuple[str, list[tuple[int, int]]]:
    """The new text, and where in it each replacement has its first and its last character."""
    with_crlf = new_string if literal else re.sub(r"\r?\n", "\r\n", new_string)
    pieces: list[str] = []
    spans: list[tuple[int, int]] = []
    consumed = length = 0
    for match in matches:
        new = with_crlf if with_crlf != new_string and _ends_in_crlf(text, match.start()) else new_string
        pieces += (text[consumed : match.start()], new)
        start = length + match.start() - consumed
        consumed, length = match.end(), start + len(new)
        if length > 2 * EDITED_BYTES:
            raise Refusal(f"Not done: {path} would grow past {2 * EDITED_BYTES:,} bytes.")
        spans.append((start, max(start, length - 1)))
    return "".join(pieces) + text[consumed:], spans


def _ends_in_crlf(text: str, offset: int) -> bool:
    end = text.find("\n", offset)
    end = end if end >= 0 else text.rfind("\n")
    return end > 0 and text[end - 1] == "\r"


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _lines(text: str) -> list[str]:
    return text.removeprefix("\ufeff").removesuffix("\n").split("\n")


def _changes(text: str, spans: list[tuple[int, int]]) -> str:
    numbers: set[int] = set()
    for start, end in spans[:_SHOWN_PLACES]:
        numbers.update(range(_line_at(text, start) - _CONTEXT_LINES, _line_at(text, end) + _CONTEXT_LINES + 1))
    return _numbered(_lines(text), sorted(numbers)) + "\n..." * (len(spans) > _SHOWN_PLACES)


def _numbered(lines: list[str], numbers: list[int]) -> str:
    numbers = [number for number in numbers if 1 <= number <= len(lines)]
    if len(numbers) > _SHOWN_LINES:
        numbers = numbers[: _SHOWN_LINES // 2] + numbers[-_SHOWN_LINES // 2 :]
    shown = []
    for previous, number in zip([0, *numbers], numbers, strict=False):
        if previous and number > previous + 1:
            shown.append("...")
        line = lines[number - 1].removesuffix("\r")
        shown.append(f"{number}\t{line[:_SHOWN_COLUMNS]}{'...' * (len(line) > _SHOWN_COLUMNS)}")
    return "\n".join(shown)


def _nearest(text: str, wanted: str) -> str:
    """Each of the wanted lines votes for the places where the passage would start if that line were the match."""
    import difflib

    lines, wanted_lines = _lines(text), _lines(wanted)
    places: dict[str, list[int]] = {}
    for index, line in enumerate(lines):
        places.setdefault(line.strip()[:_SHOWN_COLUMNS], []).append(index)
    votes: dict[int, float] = {}
    voters = ((offset, line.strip()[:_SHOWN_COLUMNS]) for offset, line in enumerate(wanted_lines) if line.strip())
    for offset, line in islice(voters, 8):
        alike = [line] if line in places else [other for other in places if line in other]
        for other in alike or difflib.get_close_matches(line, list(islice(places, 20_000)), n=1, cutoff=0.5):
            for index in places[other]:
                votes[index - offset] = votes.get(index - offset, 0) + 1 / len(places[other])
    if not votes:
        return " Nothing in the file is like it: read the file again."
    start = max(votes, key=votes.__getitem__)
    passage = lines[max(start, 0) : start + len(wanted_lines)]
    spacing = " It differs only in whitespace." if "".join(wanted.split()) in "".join("".join(passage).split()) else ""
    numbers = list(range(start + 1, start + len(wanted_lines) + 1))
    return f" The nearest text follows, after line numbers and a tab.{spacing}\n{_numbered(lines, numbers)}"

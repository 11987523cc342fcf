"""What stands in for the summary model.

It gets the record that the model would get, and knows neither the policy nor what comes next. It spends all of its room
on names, which are what a replay scores, so it errs on the side of the policies that summarise most.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from corral.context import tokens
from corral.replay.names import EVENT_ID_PREFIX, names_in

_CITATION = re.compile(rf"^\[({EVENT_ID_PREFIX}\w+)\]|\[({EVENT_ID_PREFIX}\w+)\]$")


def cited_lines(record: str) -> Iterator[tuple[str, str]]:
    """Each line after the id of its event. A line of earlier notes names its own."""
    item = ""
    for line in record.splitlines():
        opening, closing = found.groups() if (found := _CITATION.search(line)) else (None, None)
        item = opening or item
        yield closing or item, line


def list_names(record: str, room: int) -> str:
    """The names that the most events mention, and then the newest, under the last event to mention each."""
    lines = defaultdict(list)
    for event_id, line in cited_lines(record):
        lines[event_id].append(line)
    mentions: Counter[str] = Counter()
    source: dict[str, str] = {}
    for event_id, said in reversed(lines.items()):
        for name in names_in("\n".join(said)):
            if not name.startswith(EVENT_ID_PREFIX):
                mentions[name] += 1
                source.setdefault(name, event_id)
    listed: dict[str, list[str]] = {}
    left = (room - 1) * tokens.BYTES_PER_TOKEN
    for name, _ in mentions.most_common():
        size = len(name.encode()) + 1 + (0 if source[name] in listed else len(f"[{source[name]}]\\n"))
        if size <= left:
            listed.setdefault(source[name], []).append(name)
            left -= size
    return "\n".join(f"{' '.join(names)} [{event_id}]" for event_id, names in listed.items())

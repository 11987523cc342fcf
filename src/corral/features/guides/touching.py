"""Which folders a call has to do with. For a command this is a guess from its words, which errs towards too many."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from corral.domain.messages import ToolCall

_LONGEST_COMMAND = 10_000
_LONGEST_PATH = 1000
_WORD = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|((?:\\.|[^\s"'`;|&<>()=:,\\])+)""")


def touched(calls: Iterable[ToolCall], workspace: str, directory: str) -> set[str]:
    """The paths that they name and the shell's `directory`, with all the folders above those."""
    found: set[str] = set()
    for path in {directory, *(path for call in calls for path in _paths(call, workspace, directory))}:
        path = posixpath.normpath(path[:_LONGEST_PATH])
        while path not in found:
            found.add(path)
            path = posixpath.dirname(path)
    return found


def _paths(call: ToolCall, workspace: str, directory: str) -> Iterator[str]:
    given = {name: value for name, value in call.input.items() if isinstance(value, str)}
    if call.name in ("read", "write", "edit"):
        yield posixpath.join(directory, given.get("file_path", ""))
    elif call.name in ("glob", "grep"):
        pattern = given.get("pattern" if call.name == "glob" else "glob", "")
        yield posixpath.join(directory, given.get("path", ""), pattern)
    elif call.name == "bash":
        # The shell's directory is known only as the command left it.
        starts, previous = [workspace, directory], ""
        for parts in _WORD.findall(given.get("command", "")[:_LONGEST_COMMAND]):
            word = "".join(parts).replace("\\ ", " ")
            paths = [posixpath.join(start, word) for start in starts]
            yield from paths
            starts, previous = paths if previous == "cd" else starts, word

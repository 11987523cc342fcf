"""Changes to files, as coloured lines."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass

from rich.text import Text

from corral.cli.reading.entries import Call

_COLOURS = {"+": "green", "-": "red"}
_MOST_LINES_COMPARED = 2000  # The time that difflib takes grows with their square.


@dataclass(frozen=True)
class Edit:
    path: str
    old: str | None
    """None when the whole file is written."""
    new: str

    @classmethod
    def made_by(cls, call: Call) -> "Edit | None":
        if not call.is_built_in:
            return None
        match call.name, call.input:
            case "edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
                return cls(path, old, new)
            case "write", {"file_path": str(path), "content": str(new)}:
                return cls(path, None, new)
        return None

    @property
    def arguments(self) -> tuple[str, ...]:
        """Those of the call that `lines` shows."""
        return ("content",) if self.old is None else ("old_string", "new_string")

    def lines(self, clean: Callable[[str], str]) -> list[Text]:
        new = clean(self.new).split("\n")
        old = [] if self.old is None else clean(self.old).split("\n")
        if new[-1] == "" and old[-1:] in ([], [""]):
            old, new = old[:-1], new[:-1]
        if max(len(old), len(new)) > _MOST_LINES_COMPARED:
            diff = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
        else:
            diff = list(difflib.unified_diff(old, new, n=_MOST_LINES_COMPARED))[3:]
        return [Text(line, _COLOURS.get(line[0], "dim")) for line in diff]

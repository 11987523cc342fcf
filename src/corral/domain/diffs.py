"""Unified diffs of short documents, as `git apply` and `patch -p1` take them."""

import difflib
import re

_NO_NEWLINE = "\n\\ No newline at end of file\n"


def lines(text: str) -> list[str]:
    """With their endings. As for git, only a line feed ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def unified(path: str, old: str | None, new: str | None) -> str:
    """None stands for a file that is not there."""
    end_of_name = "\t" if " " in path else ""
    before, after = (
        "/dev/null" if text is None else f"{side}/{path}{end_of_name}" for side, text in (("a", old), ("b", new))
    )
    diff = difflib.unified_diff(lines(old or ""), lines(new or ""), before, after)
    return "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in diff)

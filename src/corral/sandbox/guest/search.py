"""The glob and grep tools."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from .files import SHOWN_BYTES, SNIFFED_BYTES, lines
from .paths import Paths, missing
from .results import Refusal, Result, success

MOST_PATHS = 200

_SKIPPED = frozenset({".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv"})
_KERNEL_FOLDERS = frozenset({"/proc", "/sys", "/dev"})
_SEARCHED_COLUMNS = 8 << 20
_SHOWN_COLUMNS = 500
_GLOB_TOKEN = r"(?s)(?<![^/])\*\*/|\*\*|\[!?\]?[^\]]*\]|\{[^{}]*\}|."
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def glob(paths: Paths, pattern: str, path: str | None = None) -> Result:
    # Folders that the pattern spells out are entered directly, even links and those that a walk skips.
    fixed = re.split(r"[*?\[{]", pattern)[0]
    fixed = fixed[: fixed.rfind("/") + 1]
    rest = pattern[len(fixed) :].rstrip("/") or "*"
    if path and not os.path.isdir(base := paths.existing(path)):
        raise Refusal(f"{base} is a file, not a directory.") if os.path.exists(base) else missing(base)
    root = paths.existing(os.path.join(path or ".", fixed))
    matcher = _compile(_translate(rest), "pattern")
    depth = None if "**" in rest else rest.count("/")
    found = []
    for relative, entry in _walk(root, depth, _SKIPPED.difference(rest.split("/"))):
        if matcher.fullmatch(relative):
            with suppress(OSError):
                found.append((-entry.stat(follow_symlinks=False).st_mtime_ns, entry.path + "/" * entry.is_dir()))
    shown = [name for _, name in sorted(found)[:MOST_PATHS]]
    if len(found) > MOST_PATHS:
        shown.append(f"[These are the newest {MOST_PATHS} of {len(found):,}. Narrow the pattern to see the rest.]")
    return success("\n".join(shown)[:SHOWN_BYTES] or "no matches")


def grep(
    paths: Paths, pattern: str, path: str | None = None, glob: str | None = None, ignore_case: bool = False
) -> Result:
    root = paths.existing(path or ".")
    if not os.path.exists(root):
        raise missing(root)
    matcher = _compile(pattern, "pattern", re.IGNORECASE if ignore_case else 0)
    shown: list[str] = []
    size = 0
    for file in _files(root, glob):
        for hit in _hits(file, matcher):
            if (size := size + len(hit) + 1) > SHOWN_BYTES:
                return success("\n".join([*shown, "[There are more matches. Narrow the pattern, path or glob.]"]))
            shown.append(hit)
    return success("\n".join(shown) or "no matches")


def _files(root: str, glob: str | None) -> Iterator[str]:
    if os.path.isfile(root):
        yield root
        return
    wanted = _compile(_translate(f"**/{glob or '*'}"), "glob")
    for relative, entry in _walk(root, None, _SKIPPED):
        if wanted.fullmatch(relative) and os.path.isfile(entry.path):
            yield entry.path


def _hits(path: str, matcher: re.Pattern[str]) -> Iterator[str]:
    with suppress(OSError), open(path, "rb") as file:
        if b"\0" in file.read(SNIFFED_BYTES):
            return
        file.seek(0)
        for number, raw in enumerate(lines(file, _SEARCHED_COLUMNS), 1):
            line = raw.rstrip(b"\r\n").decode(errors="replace").removeprefix("\ufeff")
            if match := matcher.search(line):
                start = max(0, match.start() - _SHOWN_COLUMNS // 2) if len(line) > _SHOWN_COLUMNS else 0
                end = start + _SHOWN_COLUMNS
                yield f"{path}:{number}:{'...' * bool(start)}{line[start:end]}{'...' * (len(line) > end)}"


def _walk(root: str, depth: int | None, skipped: frozenset[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Entries with their paths from `root`, in a stable order. Links to folders are not followed."""
    pending = [(root, "")]
    while pending:
        folder, prefix = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        yield from ((prefix + entry.name, entry) for entry in entries)
        if depth is None or prefix.count("/") < depth:
            pending += [
                (entry.path, f"{prefix}{entry.name}/")
                for entry in reversed(entries)
                if entry.is_dir(follow_symlinks=False)
                and entry.name not in skipped
                and entry.path not in _KERNEL_FOLDERS
            ]


def _translate(pattern: str) -> str:
    parts = []
    for token in re.findall(_GLOB_TOKEN, pattern):
        if token in _WILDCARDS:
            parts.append(_WILDCARDS[token])
        elif len(token) == 1:
            parts.append(re.escape(token))
        elif token.startswith("{"):
            parts.append(f"(?:{'|'.join(map(_translate, token[1:-1].split(',')))})")
        else:
            parts.append(re.sub(r"^\[!", "[^", token))
    return "".join(parts)


def _compile(expression: str, field: str, flags: int = 0) -> re.Pattern[str]:
    if re.search(r"\[:[a-z]+:\]", expression):
        raise Refusal(rf"{field}: classes such as [:space:] are not supported. Use \s, \d, \w or a range.")
    try:
        return re.compile(expression, flags)
    except re.error as error:
        raise Refusal(f"{field}: {error.msg}. Escape any special character that is meant literally.") from None
    except (ValueError, OverflowError) as error:
        raise Refusal(f"{field}: {error}.") from None
    except RecursionError:
        raise Refusal(f"{field}: its groups are nested too deeply.") from None

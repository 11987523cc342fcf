"""Markdown files that start with a block of YAML."""

import difflib
import re
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import yaml

from corral.cli.failure import Usage
from corral.domain.json import JsonObject

_MAX_BYTES = 2**20
_OPENING = re.compile(r"\s*^[ \t]*---[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)


def read(path: Path, keys: Collection[str]) -> tuple[JsonObject, str]:
    """Returns the fields, which are among `keys`, and the body. A file without a block is all body."""
    text = _text(path)
    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Usage(f"{path}: the front matter has no closing `---` line.")
    # Blank lines stand in for what precedes the block, so that errors give the file's own line numbers.
    fields = _parse(path, "\n" * opening[0].count("\n") + text[opening.end() : closing.start()])
    for key in fields:
        if key not in keys:
            near = difflib.get_close_matches(str(key).lower(), keys, n=1)
            advice = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(sorted(keys))}."
            raise Usage(f"{path}: unknown key {key!r}. {advice}")
    return fields, text[closing.end() :].strip()


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise Usage(f"{path} is larger than 1 MiB.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    except OSError as error:
        raise Usage(f"{path}: {error.strerror}.") from None
    if text is None or "\0" in text:
        raise Usage(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if not text.strip():
        raise Usage(f"{path} is empty.")
    return text


def _parse(path: Path, block: str) -> JsonObject:
    try:
        fields = yaml.load(block, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Usage(f"{path}{line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Usage(f"{path}: the front matter is not valid YAML: {str(error).splitlines()[0]}.") from None
    if not isinstance(fields, dict | None):
        raise Usage(f"{path}: the front matter must be `key: value` lines.")
    return fields or {}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose first value would be lost, and aliases, which can make a small file enormous."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node in self.constructed_objects:
            raise yaml.MarkedYAMLError(problem="YAML aliases are not supported", problem_mark=node.start_mark)
        return super().construct_object(node, deep)

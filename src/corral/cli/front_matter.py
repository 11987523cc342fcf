"""Markdown files that start with a block of YAML."""

import difflib
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from corral.cli.failure import Usage
from corral.domain.errors import Invalid
from corral.domain.front_matter import refuse_a_stray_block, split
from corral.domain.json import JsonObject

_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Document:
    name: str
    fields: JsonObject
    body: str
    tree: yaml.Node | None = None

    def error(self, location: Sequence[object], problem: str) -> Usage:
        """Names the line of the deepest key or item on the way to `location`."""
        node, line = self.tree, ""
        for step in location:
            if isinstance(node, yaml.MappingNode):
                marked, node = next((pair for pair in node.value if pair[0].value == str(step)), (None, node))
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                marked = node = node.value[step]
            else:
                break
            line = f", line {marked.start_mark.line + 1}" if marked else line
        return Usage(f"{self.name}{line}: {problem}")

    def require_known(self, keys: Collection[str], within: str | None = None) -> None:
        given = self.fields.get(within) if within else self.fields
        for key in given if isinstance(given, dict) else ():
            if key not in keys:
                raise self.error([within, key] if within else [key], f"unknown key {key!r}. {suggestion(key, keys)}")


def suggestion(key: object, keys: Collection[str]) -> str:
    near = difflib.get_close_matches(str(key).lower(), keys, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(sorted(keys))}."


def read(path: Path, keys: Collection[str]) -> tuple[JsonObject, str]:
    """Returns the fields, which are among `keys`, and the body."""
    document = parse(text_of(path), str(path), keys)
    return document.fields, document.body


def parse(text: str, name: str, keys: Collection[str], *, literal: bool = False) -> Document:
    """A text without a block is all body. If `literal`, values stay as they were typed: `1.10`, `no` and `false`."""
    try:
        block, body = split(text)
    except Invalid as error:
        raise Usage(f"{name}: {error.message}.") from None
    if body == text.strip():
        _refuse_a_stray_block(text, name, keys)
    fields = _parse(name, block, _LiteralLoader if literal else _Loader)
    document = Document(name, fields, body, yaml.compose(block, yaml.SafeLoader))
    document.require_known(keys)
    return document


def text_of(path: Path) -> str:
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


def _refuse_a_stray_block(text: str, name: str, keys: Collection[str]) -> None:
    """Under a title or in a fence, its checks and permissions would be mere words to the model."""
    try:
        refuse_a_stray_block(text, keys)
    except Invalid as error:
        raise Usage(f"{name}, {error.message}.") from None


def _parse(name: str, block: str, loader: type[yaml.SafeLoader]) -> JsonObject:
    try:
        fields = yaml.load(block, loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " There is a no-break space, which YAML does not take for a space." if "\xa0" in block else ""
        raise Usage(f"{name}{line}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise Usage(f"{name}: the front matter is not valid YAML: {str(error).splitlines()[0]}.") from None
    if not isinstance(fields, dict | None):
        raise Usage(f"{name}: the front matter must be `key: value` lines.")
    return fields or {}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose first value would be lost, and aliases, which can make a small file enormous.

    It refuses tags too: `!!set` makes a value that JSON lacks, and `! grep x` would lose the `!` that negates it.
    """

    def get_event(self) -> Any:
        event = super().get_event()  # type: ignore[no-untyped-call]
        if (tag := getattr(event, "tag", None)) not in (None, self.DEFAULT_SCALAR_TAG):
            problem = f"YAML takes {tag.replace('tag:yaml.org,2002:', '!!')} for a tag. Put the value in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return event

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


class _LiteralLoader(_Loader):
    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return self.DEFAULT_SCALAR_TAG if kind is yaml.ScalarNode and not tag.endswith(":null") else tag

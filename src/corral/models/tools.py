"""Tool names and schemas in the form that every provider takes."""

import hashlib
import re
from dataclasses import replace
from functools import lru_cache

from corral.domain.json import JsonObject, text
from corral.domain.messages import ToolSpec

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_COMBINATORS, "not", "enum", "const", "$ref")
_MOST_REFERENCES = 12  # With the limit on nesting in JSON, this bounds the recursion.


def identifier(name: str, longest: int) -> str:
    """`name` if providers allow it, and otherwise a stand-in that is always the same."""
    if 0 < len(name) <= longest and not _UNSAFE.search(name):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:10]
    return f"{_UNSAFE.sub('_', name[: longest - len(digest) - 1])}_{digest}"


@lru_cache(maxsize=4096)
def alias(name: str) -> str:
    return identifier(name, _LONGEST_NAME)


def portable(tool: ToolSpec) -> ToolSpec:
    schema = tool.input_schema
    rules = {keyword: schema[keyword] for keyword in _NOT_AT_THE_ROOT if keyword in schema}
    if not rules and schema.get("type") == "object" and isinstance(schema.get("properties"), dict):
        return tool if alias(tool.name) == tool.name else replace(tool, name=alias(tool.name))
    properties, required = _fields(schema, schema, set())
    flat = {key: value for key, value in schema.items() if key not in (*rules, "required")}
    flat |= {"type": "object", "properties": properties, **({"required": required} if required else {})}
    # What the flat schema cannot say, the model can still read.
    description = f"{tool.description}\n\nThe input must also satisfy: {text(rules)}" if rules else tool.description
    return ToolSpec(alias(tool.name), description, flat)


def _fields(schema: object, root: JsonObject, followed: set[str]) -> tuple[JsonObject, list[str]]:
    """The properties that any branch of a schema has, and those that all of them require."""
    if not isinstance(schema, dict):
        return {}, []
    properties = dict(own) if isinstance(own := schema.get("properties"), dict) else {}
    required = [name for name in _listed(schema, "required") if isinstance(name, str)]
    for keyword in ("$ref", *_COMBINATORS):
        members = _target(schema, root, followed) if keyword == "$ref" else _listed(schema, keyword)
        branches = [_fields(member, root, followed) for member in members]
        for more, needs in branches:
            for name, shape in more.items():
                properties[name] = (
                    shape if properties.get(name, shape) == shape else _either(properties[name], shape, keyword)
                )
            required += [n for n in needs if keyword == "allOf" or all(n in others for _, others in branches)]
    return properties, list(dict.fromkeys(required))


def _either(first: object, second: object, keyword: str) -> JsonObject:
    key = "allOf" if keyword in ("allOf", "$ref") else "anyOf"
    earlier = _listed(first, key) if isinstance(first, dict) and first.keys() == {key} else [first]
    return {key: earlier if second in earlier else [*earlier, second]}


def _target(schema: JsonObject, root: JsonObject, followed: set[str]) -> list[object]:
    """What a local `$ref` names. Each is followed once, since references can form cycles."""
    reference = schema.get("$ref")
    if (
        not isinstance(reference, str)
        or not reference.startswith("#/")
        or reference in followed
        or len(followed) >= _MOST_REFERENCES
    ):
        return []
    followed.add(reference)
    found: object = root
    for step in reference.split("/")[1:]:
        found = found.get(step) if isinstance(found, dict) else None
    return [found]


def _listed(schema: JsonObject, keyword: str) -> list[object]:
    return value if isinstance(value := schema.get(keyword), list) else []

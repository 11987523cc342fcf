"""JSON in and out. Whatever `parse` or `clean` returns can be stored, and comes back the same."""

import json
import math
from typing import Any, TypeAlias

import orjson

from corral.domain.errors import Invalid

JsonObject: TypeAlias = dict[str, Any]

MAX_DEPTH = 64  # Leaves room for our own wrappers under the limits of orjson and pydantic.

dumps = orjson.dumps
loads = orjson.loads


def text(value: Any) -> str:
    return orjson.dumps(value).decode()


def parse(raw: bytes | str) -> Any:
    """Reads JSON from a client, a model or a sandbox."""
    try:
        return clean(json.loads(raw))
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Invalid(f"Malformed JSON: {error}") from None


def clean(value: Any, depth: int = 0) -> Any:
    """Replaces lone surrogates, and keeps as strings the numbers that orjson would refuse or alter."""
    if depth > MAX_DEPTH:
        raise _too_deep()
    match value:
        case str() if not value.isascii():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case dict():
            return {clean(key): clean(item, depth + 1) for key, item in value.items()}
        case list():
            return [clean(item, depth + 1) for item in value]
        case int() if not -(2**63) <= value < 2**64:
            return str(value)
        case float() if not math.isfinite(value):
            return str(value)
    return value


def _too_deep() -> Invalid:
    return Invalid(f"JSON may be nested at most {MAX_DEPTH} levels deep.")

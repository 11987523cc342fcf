"""The base of every model that crosses the API or comes from a user's file."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

_MOST_PROBLEMS = 3


class Wire(BaseModel):
    # Building every validator at import would be a fifth of the server's start, and a command needs few of them.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def explain(problems: Iterable[Mapping[str, Any]]) -> str:
    """Puts pydantic's `errors()` on one line that names each field. Values are left out: they may be secrets."""
    lines = list(dict.fromkeys(_explain(problem) for problem in problems))
    more = f" (and {len(lines) - _MOST_PROBLEMS} more)" if len(lines) > _MOST_PROBLEMS else ""
    return "; ".join(lines[:_MOST_PROBLEMS]) + more


def _explain(problem: Mapping[str, Any]) -> str:
    field = ".".join(str(step)[:80] for step in problem["loc"])
    unknown = problem["type"] == "extra_forbidden"
    reason: str = "unknown field" if unknown else problem["msg"].removeprefix("Value error, ")[:400]
    return f"{field}: {reason}" if field else reason

"""What a scripted model can do. A reply is one action or a list of them, and a string is text."""

import json
import math
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from corral.testing.request import Request


@dataclass(frozen=True)
class Call:
    """A tool call. A string `input` is sent as it is, so it can be broken JSON."""

    name: str
    input: dict[str, Any] | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Thought:
    """Reasoning. Where the protocol signs it, it is refused if it comes back changed or goes to another model."""

    text: str


@dataclass(frozen=True)
class Pause:
    """Silence in the stream. By default it lasts until the client or the provider goes away."""

    seconds: float = math.inf


@dataclass(frozen=True)
class Fail:
    """An HTTP error when it comes first in a reply, and otherwise an error inside the stream."""

    status: int = 529
    message: str = "Overloaded"
    retry_after: float | None = None


@dataclass(frozen=True)
class Stop:
    """Ends the reply at the token limit, with a refusal, or by closing the stream without a word."""

    reason: Literal["length", "refusal", "disconnect"]


Action: TypeAlias = str | Call | Thought | Pause | Fail | Stop
Reply: TypeAlias = Action | Sequence[Action]
Script: TypeAlias = Callable[[Request], Reply] | Sequence[Reply]

_KINDS: dict[str, Callable[..., Action]] = {kind.__name__: kind for kind in (Call, Thought, Pause, Fail, Stop)}
_PLAN = re.compile(r"Follow plan (\d+): (?=\[)")


def actions(reply: Reply) -> list[Action]:
    return [reply] if isinstance(reply, str) or not isinstance(reply, Sequence) else list(reply)


def plan(*replies: Reply) -> str:
    """The text of a user message that makes `follow_plan` give these replies in order, and then "Done."."""
    steps = [[a if isinstance(a, str) else [type(a).__name__, asdict(a)] for a in actions(r)] for r in replies]
    return f"Follow plan {time.time_ns()}: {json.dumps(steps)}"


def follow_plan(request: Request) -> Reply:
    """The default script. It finds its place from the request alone, so retries and restarts cannot confuse it."""
    newest, steps, taken, replying = 0, [], 0, False
    for item in request.items:
        from_model = item.kind in ("assistant", "call", "thinking")
        taken += from_model and not replying
        replying = from_model
        for found in _PLAN.finditer(item.text) if item.kind == "user" else ():
            # Plans are dated, so a message that quotes an earlier one does not start it again.
            if int(found[1]) > newest and (decoded := _steps(item.text, found.end())) is not None:
                newest, steps, taken = int(found[1]), decoded, 0
    if taken >= len(steps):
        return "Done."
    return [action if isinstance(action, str) else _KINDS[action[0]](**action[1]) for action in steps[taken]]


def _steps(text: str, start: int) -> list[Any] | None:
    try:
        return list(json.JSONDecoder().raw_decode(text, start)[0])
    except ValueError:  # A plan inside another has its quotes escaped.
        return None

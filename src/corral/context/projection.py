"""Chooses, from a transcript, what goes into the next request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corral.context.transcript import Transcript
from corral.domain.events.model import Setup
from corral.domain.messages import Message, ToolSpec


@dataclass(frozen=True, slots=True)
class View:
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]


def _full(transcript: Transcript) -> Sequence[Message]:
    return tuple(transcript.messages)


POLICIES: dict[str, Callable[[Transcript], Sequence[Message]]] = {"full": _full}


def project(transcript: Transcript, setup: Setup) -> View:
    return View(setup.system, setup.tools, POLICIES[setup.profile.context_policy](transcript))

"""The facts of a thread that code can list. Summaries are worst at exactly these: files, commands and failures."""

import hashlib
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TypeVar

from corral.context.units import Exchange, Step, abridged, text_of
from corral.domain.json import dumps, text
from corral.domain.messages import ToolCall

T = TypeVar("T")

MOST_FILES, MOST_COMMANDS, MOST_FAILURES, MOST_REMEMBERED_CALLS = 200, 40, 20, 50


@dataclass(frozen=True, slots=True)
class Fact:
    call_id: str
    result_id: str
    text: str


@dataclass(slots=True)
class Ledger:
    """Each list has its newest entry last, and is bounded, so that it costs the same after any number of steps."""

    written: dict[str, Fact] = field(default_factory=dict)
    read: dict[str, Fact] = field(default_factory=dict)
    commands: dict[str, Fact] = field(default_factory=dict)
    failures: dict[str, Fact] = field(default_factory=dict)
    """A call leaves this list when the same call succeeds."""
    tools_used: dict[str, int] = field(default_factory=dict)
    """The number of the step that last called each."""

    def enter(self, step: Step, number: int) -> None:
        for exchange in step.exchanges:
            call, ids = exchange.call, (exchange.call_id, exchange.result_id)
            self.tools_used[call.name] = number
            label = describe(call)
            if call.name == "bash":
                _newest(self.commands, label, Fact(*ids, label + " (failed)" * exchange.is_error), MOST_COMMANDS)
            if exchange.is_error:
                error = " ".join(abridged(text_of(exchange.content), 60).split())
                _newest(self.failures, label, Fact(*ids, f"{label}: {error}"), MOST_FAILURES)
                continue
            self.failures.pop(label, None)
            if path := path_of(call):
                _newest(self.read if call.name == "read" else self.written, path, Fact(*ids, path), MOST_FILES)


@dataclass(slots=True)
class Repeats:
    """Counts calls that fail in the same way, for as long as nothing new succeeds."""

    failing: dict[str, int] = field(default_factory=dict)
    succeeded: dict[str, None] = field(default_factory=dict)
    count: int = 0
    """The highest count among the calls of the newest step."""
    call: str = ""
    warned: bool = False

    def enter(self, step: Step) -> None:
        self.count = 0
        marks = {_fingerprint(exchange): exchange for exchange in step.exchanges}
        if any(not exchange.is_error and mark not in self.succeeded for mark, exchange in marks.items()):
            self.failing, self.warned = {}, False
        for mark, exchange in marks.items():
            if not exchange.is_error:
                _newest(self.succeeded, mark, None, MOST_REMEMBERED_CALLS)
                continue
            _newest(self.failing, mark, count := self.failing.get(mark, 0) + 1, MOST_REMEMBERED_CALLS)
            if count > self.count:
                self.count, self.call = count, describe(exchange.call)


def describe(call: ToolCall) -> str:
    subject = call.input.get("command") if call.name == "bash" else path_of(call)
    words = " ".join(abridged(subject if isinstance(subject, str) else text(call.input), 40).split())
    return words if call.name == "bash" else f"{call.name} {words}"


def path_of(call: ToolCall) -> str | None:
    path = call.input.get("file_path")
    return absolute(path) if call.name in ("read", "write", "edit") and isinstance(path, str) else None


def absolute(path: str) -> str:
    """The shell's directory is not known here, so a relative path is taken to start where the shell does."""
    return str(PurePosixPath("/workspace", path[:1000]))


def _fingerprint(exchange: Exchange) -> str:
    # A capped result names its own event, which must not make two equal results differ.
    result = text_of(exchange.content).replace(exchange.result_id, "")
    return hashlib.blake2b(dumps([exchange.call.name, exchange.call.input, result]), digest_size=8).hexdigest()


def _newest(entries: dict[str, T], key: str, value: T, most: int) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]

"""Sessions as the terminal knows them: by a name, an id prefix, or the directory that they were started in."""

import hashlib
import os
import re
import shlex
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corral.cli.client import Client
from corral.cli.failure import Usage
from corral.cli.text import one_line, plain, short_id
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

_NAME, STARTED_IN, COPY_OF = "corral.name", "corral.directory", "corral.source"
_ID_PREFIX = "sesn_"
_PATH = "/v1/sessions"
WITH_EXTENSIONS = {"include": "corral"}
INTERRUPT = {"type": "user.interrupt"}
STOPS = ("session.status_idle", "session.status_terminated")

_AT_WORK = ("running", "needs_input")
_STOP_ATTEMPTS, _STOP_SECONDS = 20, 2
_STATUSES = {
    "end_turn": "done",
    "requires_action": "needs_input",
    "budget_reached": "out_of_budget",
    "retries_exhausted": "failed",
    "refusal": "refused",
}


def status_after(stop_reason: JsonObject) -> str:
    return _STATUSES.get(stop_reason["type"], str(stop_reason["type"]))


@dataclass(frozen=True)
class Session:
    client: Client
    record: JsonObject  # As it was when it was fetched.

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def path(self) -> str:
        return f"{_PATH}/{self.id}"

    @property
    def name(self) -> str | None:
        name: str | None = self.record["metadata"].get(_NAME)
        return name

    @property
    def short_id(self) -> str:
        return short_id(self.id)

    @property
    def handle(self) -> str:
        """What to type to mean this session."""
        return shlex.quote(plain(self.name or self.short_id))

    @property
    def model(self) -> str:
        return str(self.record["agent"]["model"]["id"])

    @property
    def has_directory(self) -> bool:
        return COPY_OF in self.record["metadata"]

    @property
    def is_running(self) -> bool:
        return self.record["status"] in ("running", "rescheduling")

    @property
    def status(self) -> str:
        stop_reason = self.record["corral"]["stop_reason"]
        if self.record["status"] == "idle" and stop_reason:
            return status_after(stop_reason)
        return "running" if self.is_running else str(self.record["status"])

    def refreshed(self) -> "Session":
        return fetch(self.client, self.id)

    def renamed(self, name: str) -> "Session":
        self.client.post(self.path, {"metadata": {_NAME: name}})
        return self.refreshed()

    def running_on(self, model: str) -> "Session":
        if model == self.model:
            return self
        self.client.post(self.path, {"agent": {"model": model}})
        return self.refreshed()

    def has_asked(self) -> bool:
        """Whether its turn ended with a question, which the API shows as an ordinary end."""
        tools = (self.record["agent"].get("context") or {}).get("tools") or ()
        if self.status != "done" or "ask_user" not in tools:
            return False
        kinds = ("corral.question_asked", "user.message", "user.interrupt", "corral.rewound")
        latest = next(self.history(**{"types[]": kinds, "order": "desc", "limit": 1}), None)
        return latest is not None and latest["type"] == kinds[0]

    def send(self, *events: JsonObject) -> list[JsonObject]:
        return list(self.client.post(f"{self.path}/events", {"events": events})["data"])

    def history(self, **query: Any) -> Iterator[JsonObject]:
        """The log, without the input that is still queued."""
        events = self.client.each(f"{self.path}/events", WITH_EXTENSIONS | query)
        return (event for event in events if event.get("processed_at"))

    def since_last_message(self) -> list[JsonObject]:
        """After a rewind there is none, since that message may have been undone."""
        events = []
        for event in self.history(order="desc", limit=200):
            events.append(event)
            if event["type"] in ("user.message", "corral.rewound"):
                break
        return events[::-1]

    def stopped_at(self, past: list[JsonObject]) -> JsonObject | None:
        """The event with which the agent stopped. None if there is more to come after `past`."""
        change = next((event for event in reversed(past) if event["type"].startswith("session.status_")), None)
        if not change or change["type"] not in STOPS:
            return None
        # Input that has just been sent makes a session run before its log says so.
        now = self.refreshed()
        latest = next(self.history(**{"types[]": STOPS, "order": "desc", "limit": 1}))
        return change if latest["id"] == change["id"] and not now.is_running else None

    def stop(self) -> bool:
        """Interrupts the agent and waits until it has stopped. Returns whether there was anything to stop."""
        if self.status not in _AT_WORK:
            return False
        for _ in range(_STOP_ATTEMPTS):  # An interrupt overtakes a queued message, which then starts another turn.
            self.send(INTERRUPT)
            again_at = time.monotonic() + _STOP_SECONDS
            while time.monotonic() < again_at:
                if self.refreshed().status not in _AT_WORK:
                    return True
                time.sleep(0.05)
        raise CorralError(f"Session {self.handle} was interrupted, but is still at work.")


def create(client: Client, fields: JsonObject) -> Session:
    return fetch(client, client.post(_PATH, fields)["id"])


def fetch(client: Client, session_id: str) -> Session:
    return Session(client, client.get(f"{_PATH}/{session_id}", WITH_EXTENSIONS))


def labels(name: str | None) -> JsonObject:
    """The metadata by which `find` knows a session that starts here."""
    return {STARTED_IN: path_label(Path.cwd())} | ({_NAME: name} if name else {})


def title(task: str) -> str | None:
    return one_line(task[:1000], 80) or None


def message(text: str) -> JsonObject:
    return {"type": "user.message", "content": [{"type": "text", "text": text}]}


def newest_first(client: Client, query: JsonObject) -> Iterator[Session]:
    return (Session(client, record) for record in client.each(_PATH, WITH_EXTENSIONS | query))


def find(client: Client, wanted: str | None) -> Session:
    if wanted is None:
        if latest := next(newest_first(client, {f"metadata[{STARTED_IN}]": path_label(Path.cwd()), "limit": 1}), None):
            return latest
        raise Usage("No session was started in this directory. `corral ls` lists the others.")
    if named := _named(client, wanted):
        return named
    digits = wanted.removeprefix(_ID_PREFIX)
    query = {"id_prefix": _ID_PREFIX + digits, "include_archived": True}
    matches = newest_first(client, query) if re.fullmatch("[0-9a-f]{1,32}", digits) else iter(())
    first, second = next(matches, None), next(matches, None)
    if first and second:
        raise Usage(f"{wanted} starts the id of more than one session, such as {first.id} and {second.id}.")
    if not first:
        raise Usage(f"No session has the name or id {wanted!r}. `corral ls` lists them.")
    return first


def check_name(client: Client, name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise Usage("--name takes up to 64 letters, digits, dots, dashes and underscores, and no dot or dash first.")
    if _named(client, name):
        raise Usage(f"A session is already named {name}. Continue it with `-r {name}`, or run `corral rm {name}`.")


def path_label(path: Path) -> str:
    """The path itself where metadata can hold it."""
    fits = len(str(path)) <= 512 and str(path).isprintable()
    return str(path) if fits else hashlib.sha256(os.fsencode(path)).hexdigest()


def _named(client: Client, name: str) -> Session | None:
    if not (name and name.isprintable() and len(name) <= 512):
        return None
    return next(newest_first(client, {f"metadata[{_NAME}]": name, "limit": 1}), None)

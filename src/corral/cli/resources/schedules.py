"""Schedules as the terminal knows them: deployments with an order, found by that order's file or by a name."""

import hashlib
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from corral.cli import sessions
from corral.cli.client import Client, Refused
from corral.cli.failure import Usage
from corral.cli.text import plain
from corral.domain.cron import is_zone
from corral.domain.json import JsonObject

DEPLOYMENTS = "/v1/deployments"

_ORDER, _DIGEST = "corral.order", "corral.order_digest"
# Not a session's mark, or `corral rm` of one run would delete the environment that the next one needs.
_OWN_ENVIRONMENT = {"name": "schedule", "metadata": {"corral.source": "terminal schedule"}}
_ENDPOINTS = "/v1/webhook_endpoints"
_WORTH_A_WEBHOOK = ["corral.*", "deployment_run.failed", "deployment.paused"]


@dataclass(frozen=True)
class Schedule:
    client: Client
    record: JsonObject

    @property
    def path(self) -> str:
        return f"{DEPLOYMENTS}/{self.record['id']}"

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @property
    def handle(self) -> str:
        return shlex.quote(plain(self.name))

    @property
    def order_path(self) -> str | None:
        path: str | None = self.record["metadata"].get(_ORDER)
        return path

    def is_of(self, order: Path) -> bool:
        return self.order_path == sessions.path_label(order.resolve())

    def lags_behind(self, order: Path) -> bool:
        """Only a file that the person names is read: a server must not choose what is opened here."""
        return self.is_of(order) and order.is_file() and self.record["metadata"].get(_DIGEST) != _digest(order)

    def runs(self, limit: int) -> Iterator[JsonObject]:
        """Newest first, each with the `status` and `message` of its order or its error."""
        for run in self.client.get("/v1/deployment_runs", {"deployment_id": self.record["id"], "limit": limit})["data"]:
            yield run | self._result(run)

    def _result(self, run: JsonObject) -> JsonObject:
        if error := run["error"]:
            status = "skipped" if error["type"] == "session_rate_limited_error" else "not_started"
            return {"status": status, "message": error["message"], "work_order_id": None}
        orders = self.client.get("/v1/work_orders", {"session_id": run["session_id"]})["data"]
        if not orders:
            return {"status": "started", "message": None, "work_order_id": None}
        return {"status": orders[-1]["status"], "message": orders[-1]["message"], "work_order_id": orders[-1]["id"]}

    def release(self) -> None:
        if self.order_path:
            release(self.client, self.record)


def everything(client: Client, query: JsonObject | None = None) -> list[Schedule]:
    return [Schedule(client, record) for record in client.each(DEPLOYMENTS, {"limit": 100} | (query or {}))]


def find(client: Client, wanted: str) -> Schedule:
    known = everything(client)
    found = [each for each in known if wanted in (each.name, each.record["id"])]
    found = found or [each for each in known if each.is_of(Path(wanted))]
    if not found:
        raise Usage(f"No schedule has the name or the order {wanted!r}. `corral schedule ls` lists them.")
    if len(found) > 1:
        choices = ", ".join(f"{each.handle} ({each.record['id']})" for each in found)
        raise Usage(f"{wanted} means several schedules. Name one of {choices}.")
    return found[0]


def labels(order: Path) -> JsonObject:
    return {_ORDER: sessions.path_label(order.resolve()), _DIGEST: _digest(order)}


def claim_environment(client: Client, environment_id: str) -> None:
    client.post(f"/v1/environments/{environment_id}", _OWN_ENVIRONMENT)


def release(client: Client, deployment: JsonObject) -> None:
    """Deletes what `add` made for it. Past runs keep their files, and the server an environment that they use."""
    if directory_id := deployment.get("directory_id"):
        with suppress(Refused):
            client.delete(f"/v1/directories/{directory_id}")
    with suppress(Refused):
        path = f"/v1/environments/{deployment['environment_id']}"
        if client.get(path)["metadata"] == _OWN_ENVIRONMENT["metadata"]:
            client.delete(path)


def subscribe(client: Client, url: str) -> str | None:
    """The signing secret, if the endpoint is new."""
    for endpoint in client.each(_ENDPOINTS, {"limit": 100}):
        if endpoint["url"] == url:
            events = list(dict.fromkeys([*endpoint["events"], *_WORTH_A_WEBHOOK]))
            client.post(f"{_ENDPOINTS}/{endpoint['id']}", {"events": events, "status": "enabled"})
            return None
    return str(client.post(_ENDPOINTS, {"url": url, "events": _WORTH_A_WEBHOOK})["secret"])


def local_zone() -> str:
    """This machine's, or UTC if it has no name."""
    named = os.environ.get("TZ", "").removeprefix(":") or os.path.realpath("/etc/localtime")
    zone = named.rpartition("zoneinfo/")[2]
    return zone if is_zone(zone) else "UTC"


def _digest(order: Path) -> str:
    return hashlib.sha256(order.read_bytes()).hexdigest()

"""Turning an order's file into a deployment, which holds its own copy of all that a run needs."""

from dataclasses import replace
from pathlib import Path

from corral.cli import directory
from corral.cli.client import Client, Refused, blaming
from corral.cli.failure import Usage
from corral.cli.launch import Launch
from corral.cli.orders.file import OrderFile
from corral.cli.resources import agents, schedules
from corral.cli.resources.schedules import DEPLOYMENTS, Schedule
from corral.domain import clock
from corral.domain.cron import Cron
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject


def earlier(client: Client, name: str, order: Path) -> Schedule | None:
    """The schedule that adding this order again replaces."""
    for each in schedules.everything(client, {"name": name}):
        if not each.is_of(order):
            ways = f"Add --name NAME, or run `corral schedule rm {each.handle}`."
            raise Usage(f"A schedule named {each.handle} runs another order. {ways}")
        return each
    return None


def timing(cron: str | None, zone: str | None, old: Schedule | None) -> JsonObject:
    kept = (old and old.record["schedule"]) or {}
    if not (expression := kept.get("expression") if cron is None else cron):
        raise Usage('Say when it runs, as in `--cron "0 3 * * *"` for 03:00 every day.')
    zone = zone or kept.get("timezone") or schedules.local_zone()
    try:
        Cron.parse(expression, zone, after=clock.now())
    except Invalid as error:
        raise Usage(error.message) from None
    return {"type": "cron", "expression": expression, "timezone": zone}


def save(client: Client, file: OrderFile, flags: Launch, settings: JsonObject, old: Schedule | None) -> Schedule:
    """`settings` are the deployment's name and schedule."""
    fields = _fields(client, file, flags) | settings
    try:
        with blaming(file.path):
            if flags.directory is not None:
                copy = directory.send(client, flags.directory, keep=True)
                fields |= {"directory_id": copy["directory_id"], "metadata": fields["metadata"] | copy["metadata"]}
            if not old:
                return Schedule(client, client.post(DEPLOYMENTS, fields))
            client.post(old.path, fields | {"metadata": dict.fromkeys(old.record["metadata"]) | fields["metadata"]})
    except (Refused, Usage):
        schedules.release(client, fields)
        raise
    old.release()
    was_broken = (old.record["paused_reason"] or {}).get("type") == "error"
    return Schedule(client, client.post(f"{old.path}/unpause", {}) if was_broken else client.get(old.path))


def _fields(client: Client, file: OrderFile, flags: Launch) -> JsonObject:
    assert file.path
    session = replace(flags, directory=None).fields(client, agents.definition(flags.agent), "")
    schedules.claim_environment(client, session["environment_id"])
    agent, order = session["agent"], file.order.model_dump(mode="json")
    if flags.budget is not None:
        order["limits"]["usd"] = flags.budget
    return {name: session[name] for name in ("environment_id", "resources", "vault_ids")} | {
        "agent": {"type": "agent", "id": agent["id"], "version": agent["version"]},
        "model": agent.get("model"),
        "order": order,
        "directory_id": None,
        "metadata": schedules.labels(file.path),
    }

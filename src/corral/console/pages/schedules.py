"""Schedules, which the API calls deployments."""

from dataclasses import dataclass
from typing import Any

from corral.console.fields import METADATA, Field, Values
from corral.console.pages.sessions import message
from corral.console.resources import Resource
from corral.console.visit import Visit
from corral.domain.json import JsonObject

CRON = Field(
    "schedule.expression",
    "When, as a cron expression",
    example="0 9 * * 1-5",
    hint="Minute, hour, day of the month, month and day of the week.",
)
ZONE = Field("schedule.timezone", "Time zone", example="UTC", hint="Such as `Europe/Berlin`.")

_OVERLAPS = {"": "The default: skip for an order, or else start", "allow": "Start another", "skip": "Skip this one"}


@dataclass(frozen=True)
class Task(Field):
    """The usual case of `initial_events`: one message. Others are left as they are, unless a task is written."""

    def shown(self, item: JsonObject | None) -> Values:
        match item:
            case {"initial_events": [{"type": "user.message", "content": [{"text": text}]}]}:
                return {self.path: text.replace("\r\n", "\n")}
        return {self.path: ""}

    def value(self, values: Values, item: JsonObject | None) -> Any:
        return [message(text)] if (text := values.get(self.path, "")).strip() else None


def timed(body: JsonObject) -> JsonObject:
    if schedule := body.get("schedule"):
        return body | {
            "schedule": {"type": "cron", "timezone": "UTC", **schedule} if "expression" in schedule else None
        }
    return body


def _typed(body: JsonObject) -> JsonObject:
    kinds = {"agent": "agent", "budget": "limit"}
    return timed(body) | {key: {"type": kind, **body[key]} for key, kind in kinds.items() if body.get(key)}


async def _runs(visit: Visit, schedule: JsonObject) -> JsonObject:
    found = await visit.api.get("/v1/deployment_runs", deployment_id=schedule["id"], page=visit.query("page"))
    sessions = await visit.api.get(
        "/v1/sessions", deployment_id=schedule["id"], include="corral", include_archived=True, limit=100
    )
    return {"found": found, "sessions": {session["id"]: session for session in sessions["data"]}}


SCHEDULES = Resource(
    "/deployments",
    "schedule",
    template="schedules",
    symbol="schedules",
    title="Schedules",
    purpose="A schedule starts a session at set times, or whenever you run it. The API calls it a deployment.",
    headings=("Status", "When", "Next run"),
    verbs=("list", "show", "create", "edit", "archive"),
    actions={"run": "A session is started.", "pause": "Paused.", "unpause": "Resumed."},
    refers_to=("agents", "environments", "vaults"),
    more=_runs,
    complete=_typed,
    fields=(
        Field("name", "Name", required=True, example="nightly-triage"),
        Task("initial_events", "Task", "text", hint="The first message of each session."),
        Field("agent.id", "Agent", "choice", among=("agents",), required=True),
        Field("environment_id", "Environment", "choice", among=("environments",), required=True),
        CRON,
        ZONE,
        Field("budget.max_list_cost", "Budget for each run, in US dollars", "dollars"),
        Field("description", "Description", advanced=True),
        Field("vault_ids", "Vaults", "choices", among=("vaults",), advanced=True),
        Field("overlap", "If the last run is still going", "choice", options=_OVERLAPS, advanced=True),
        Field("model", "Model, in place of the agent's", advanced=True),
        Field(
            "order",
            "Work order, in place of the task",
            "json",
            advanced=True,
            example='{"objective": "…", "verify": ["…"]}',
        ),
        METADATA,
    ),
)

pages = SCHEDULES.pages()

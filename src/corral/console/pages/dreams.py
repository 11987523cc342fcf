"""Dreams, with what they propose, and their schedules."""

from dataclasses import replace

from corral.console.fields import Field
from corral.console.pages.schedules import CRON, ZONE, timed
from corral.console.resources import Resource
from corral.console.visit import Visit
from corral.domain.json import JsonObject

_SCOPES = {"memory_store": "Those that used this store", "workspace": "All in the workspace"}
_STORE = Field("memory_store_id", "Memory store", "choice", among=("memory_stores",), required=True)
_MANNER = (
    Field(
        "scope",
        "Sessions to learn from",
        "choice",
        options=_SCOPES,
        hint="Of these, the ones that have changed since the last dream.",
    ),
    Field("instructions", "Instructions", "text"),
    Field("model", "Model", advanced=True, hint="By default, the `dreamer` role's."),
)


def _as_inputs(body: JsonObject) -> JsonObject:
    store, scope = body.pop("memory_store_id", None), body.pop("scope", None)
    return body | {
        "inputs": [{"type": "memory_store", "memory_store_id": store}, {"type": "new_sessions", "scope": scope}]
    }


async def _changes(visit: Visit, dream: JsonObject) -> JsonObject:
    return await visit.api.get(f"/v1/dreams/{dream['id']}/diff") if dream["outputs"] else {}


DREAMS = Resource(
    "/dreams",
    "dream",
    template="dreams",
    symbol="dreams",
    title="Dreams",
    purpose="A dream reads past sessions and proposes changes to a memory store, with its sources.",
    headings=("Status", "Memory store", "Started"),
    verbs=("list", "show", "create", "archive"),
    actions={"cancel": "The dream is cancelled.", "apply": "Its changes are now in the store that it read."},
    name_of=lambda dream: f"Dream {dream['id'].partition('_')[2][:8]}",
    refers_to=("memory_stores",),
    more=_changes,
    complete=_as_inputs,
    fields=(_STORE, *_MANNER),
)

SCHEDULES = Resource(
    "/dream_schedules",
    "dream schedule",
    template="dream_schedules",
    symbol="dreams",
    title="Dream schedules",
    purpose="A store can dream at set times. A new schedule replaces the one that it has.",
    headings=("Memory store", "Next dream"),
    verbs=("list", "show", "create", "delete"),
    name_of=lambda schedule: schedule["schedule"]["expression"],
    refers_to=("memory_stores",),
    complete=timed,
    fields=(_STORE, replace(CRON, required=True), ZONE, *_MANNER),
)

pages = [*DREAMS.pages(), *SCHEDULES.pages()]

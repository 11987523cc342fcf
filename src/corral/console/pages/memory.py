"""Memory stores, their memories, and the history of each."""

from itertools import pairwise

from starlette.responses import Response

from corral.console import diffs
from corral.console.fields import METADATA, Field
from corral.console.resources import Resource
from corral.console.visit import Pages, Visit
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject

VERSIONS_ON_A_PAGE = 10

versions = Pages("/memory_stores/{store_id}/memory_versions/{version_id}")


async def _contents(visit: Visit, store: JsonObject) -> JsonObject:
    path = f"/v1/memory_stores/{store['id']}"
    return {
        "found": await visit.api.get(f"{path}/memories", limit=100, page=visit.query("page")),
        "changes": (await visit.api.get(f"{path}/memory_versions", limit=20))["data"],
    }


async def _history(visit: Visit, memory: JsonObject) -> JsonObject:
    path = f"/v1/memory_stores/{memory['memory_store_id']}/memory_versions"
    only = {"memory_id": memory["id"], "view": "full"}
    found = await visit.api.get(path, **only, limit=VERSIONS_ON_A_PAGE, page=visit.query("page"))
    before: list[JsonObject] = [{}]  # What the page's oldest version is compared with.
    if found["next_page"]:
        before = (await visit.api.get(path, **only, limit=1, page=found["next_page"]))["data"]
    pairs = pairwise([*found["data"], *before])
    history = [(new, diffs.between(old.get("content") or "", new["content"] or "")) for new, old in pairs]
    return {"found": found, "history": history}


def _unchanged(memory: JsonObject) -> JsonObject:
    return {"precondition": {"type": "content_sha256", "content_sha256": memory["content_sha256"]}}


@versions.post("/restore")
async def restore(visit: Visit, store_id: str, version_id: str) -> Response:
    """A deletion has no content, so undoing one restores the version before it."""
    path = f"/v1/memory_stores/{store_id}"
    version = await visit.api.get(f"{path}/memory_versions/{version_id}")
    newest = await visit.api.get(f"{path}/memory_versions", memory_id=version["memory_id"], view="full", limit=2)
    latest = newest["data"]
    version = latest[-1] if version["operation"] == "deleted" else version
    if version["content"] is None:
        raise Invalid("That version was redacted, so there is nothing to restore.")
    if latest[0]["operation"] == "deleted":
        memory = await visit.api.post(f"{path}/memories", {"path": version["path"], "content": version["content"]})
    else:
        memory = await visit.api.post(f"{path}/memories/{version['memory_id']}", {"content": version["content"]})
    return visit.go(visit.url(f"/memory_stores/{store_id}/memories/{memory['id']}"), "Restored, as a new version.")


@versions.post("/redact")
async def redact(visit: Visit, store_id: str, version_id: str) -> Response:
    await visit.api.post(f"/v1/memory_stores/{store_id}/memory_versions/{version_id}/redact")
    return visit.back("That version's content is erased.")


STORES = Resource(
    "/memory_stores",
    "memory store",
    template="memory_stores",
    symbol="memory",
    title="Memory",
    purpose="A memory store is a folder of notes that outlives sessions. Every change to it is kept.",
    headings=("Created",),
    more=_contents,
    complete=lambda body: body | {"description": body["description"] or ""} if "description" in body else body,
    fields=(
        Field("name", "Name", required=True, example="team-lessons"),
        Field("description", "Description", hint="Agents read this, to know what belongs here."),
        METADATA,
    ),
)

MEMORIES = Resource(
    "/memory_stores/{store_id}/memories",
    "memory",
    template="memories",
    symbol="memory",
    title="Memory store",
    purpose="Agents see it as a file in the store's folder.",
    verbs=("show", "create", "edit", "delete"),
    name_of=lambda memory: memory["path"].removeprefix("/"),
    more=_history,
    precondition=_unchanged,
    fields=(
        Field("path", "Path", required=True, example="/lessons/testing.md"),
        Field("content", "Content", "text", required=True),
    ),
)

pages = [*STORES.pages(), *MEMORIES.pages(), *versions]

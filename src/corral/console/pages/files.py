"""A session's files at any step, and its outputs."""

import posixpath

from starlette.responses import Response
from starlette.types import ASGIApp

from corral.console.pages.context import chosen_step
from corral.console.pages.sessions import session_of
from corral.console.visit import Pages, Visit
from corral.domain.json import JsonObject
from corral.domain.resources.files import media_type

LARGEST_PREVIEW = 512 * 1024
CHANGES_ON_A_PAGE = 30

pages = Pages()


def readable(content: bytes) -> str | None:
    return None if b"\0" in content else content.decode("utf-8-sig", "replace")


@pages.get("/sessions/{session_id}/files")
async def files(visit: Visit, session_id: str) -> Response:
    session, (step, total) = await session_of(visit, session_id), await chosen_step(visit, session_id)
    at = step.last_event_id if step else None
    values: JsonObject = {"session": session, "step": step, "total": total, "at": at}
    if visit.query("path"):
        return await visit.page("sessions/browse.html", **values, **await _browse(visit, session_id, at))
    since = step.opener["id"] if step and visit.query("only") else None
    asked = {"at": at, "since": since, "limit": CHANGES_ON_A_PAGE, "page": visit.query("page")}
    diff = await visit.api.get(f"/v1/sessions/{session_id}/diff", **asked)
    return await visit.page("sessions/changes.html", **values, diff=diff)


@pages.get("/sessions/{session_id}/files/content")
async def download_file(visit: Visit, session_id: str) -> ASGIApp:
    query = {"path": visit.query("path"), "at": visit.query("at")}
    return visit.api.download(f"/v1/sessions/{session_id}/tree/content", query, posixpath.basename(query["path"]))


@pages.get("/sessions/{session_id}/outputs")
async def outputs(visit: Visit, session_id: str) -> Response:
    session = await session_of(visit, session_id)
    found = await visit.api.get("/v1/files", scope_id=session_id, include="corral", limit=100, page=visit.query("page"))
    return await visit.page("sessions/outputs.html", session=session, found=found)


@pages.get("/sessions/{session_id}/outputs/{file_id}")
async def output(visit: Visit, session_id: str, file_id: str) -> Response:
    session, file = await session_of(visit, session_id), await visit.api.get(f"/v1/files/{file_id}")
    preview = await _preview(visit, file["filename"], file["size_bytes"], f"/v1/files/{file_id}/content", {})
    return await visit.page("sessions/output.html", session=session, file=file, preview=preview)


@pages.get("/files/{file_id}/content")
async def download_output(visit: Visit, file_id: str) -> ASGIApp:
    return visit.api.download(f"/v1/files/{file_id}/content")


async def _browse(visit: Visit, session_id: str, at: str | None) -> JsonObject:
    route, path = f"/v1/sessions/{session_id}/tree", posixpath.normpath("/" + visit.query("path").lstrip("/"))
    tree = await visit.api.get(route, at=at, path=path, depth=1, limit=500, page=visit.query("page"))
    file = next((item for item in tree["data"] if item["path"] == path), None)
    preview = {}
    if file and file["size"] is not None:
        query = {"path": path, "at": tree["checkpoint"]}
        preview = await _preview(visit, path, file["size"], f"{route}/content", query)
    return {"path": path, "tree": tree, "file": file, "preview": preview}


async def _preview(visit: Visit, name: str, size: int, route: str, query: JsonObject) -> JsonObject:
    kind = media_type(name)
    if kind.startswith("image/"):
        return {"image": True}
    if size > LARGEST_PREVIEW:
        return {"large": True}
    return {"text": readable(await visit.api.raw("GET", route, query)), "markdown": name.lower().endswith(".md")}

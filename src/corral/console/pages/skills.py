"""Skills. They come as files, so their form is their own."""

import asyncio
import io
import zipfile

import httpx2
from starlette.datastructures import UploadFile
from starlette.responses import Response
from starlette.types import ASGIApp

from corral.console.resources import Resource
from corral.console.visit import Pages, Visit
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject

_BLANK = "---\nname: \ndescription: \n---\n\n"

own = Pages("/skills")


async def _packed(visit: Visit, skill_id: str) -> zipfile.ZipFile:
    """The latest version. The server has packed it, within its limits, in one folder."""
    return zipfile.ZipFile(io.BytesIO(await visit.api.raw("GET", f"/v1/skills/{skill_id}/versions/latest/content")))


def _main_file(packed: zipfile.ZipFile) -> str:
    return next(name for name in packed.namelist() if name.partition("/")[2].lower() == "skill.md")


def _instructions(packed: zipfile.ZipFile) -> str:
    return packed.read(_main_file(packed)).decode("utf-8-sig", "replace")


def _with_instructions(packed: zipfile.ZipFile, text: str) -> bytes:
    main, result = _main_file(packed), io.BytesIO()
    with zipfile.ZipFile(result, "w") as repacked:
        for member in packed.infolist():
            repacked.writestr(member, text if member.filename == main else packed.read(member))
    return result.getvalue()


async def _contents(visit: Visit, skill: JsonObject) -> JsonObject:
    packed = await _packed(visit, skill["id"])
    found = await visit.api.get(f"/v1/skills/{skill['id']}/versions", page=visit.query("page"))
    return {"text": _instructions(packed), "files": packed.infolist(), "found": found}


@own.get("/new")
async def new(visit: Visit) -> Response:
    return await visit.page("resources/skill_form.html", text=_BLANK)


@own.get("/{skill_id}/edit")
async def edit(visit: Visit, skill_id: str) -> Response:
    skill, text = await visit.api.get(f"/v1/skills/{skill_id}"), _instructions(await _packed(visit, skill_id))
    return await visit.page("resources/skill_form.html", skill=skill, text=text)


@own.post()
async def create(visit: Visit) -> Response:
    skill = await _upload(visit, "/v1/skills", await _chosen(visit) or ("SKILL.md", visit.text("text").encode()))
    return visit.go(visit.url(f"/skills/{skill['id']}"), "The skill is created.")


@own.post("/{skill_id}")
async def add_version(visit: Visit, skill_id: str) -> Response:
    if not (file := await _chosen(visit)):
        packed = await _packed(visit, skill_id)
        file = "skill.zip", await asyncio.to_thread(_with_instructions, packed, visit.text("text"))
    await _upload(visit, f"/v1/skills/{skill_id}/versions", file)
    return visit.go(visit.url(f"/skills/{skill_id}"), "Saved, as a new version.")


@own.get("/{skill_id}/versions/{version_id}/content")
async def download(visit: Visit, skill_id: str, version_id: str) -> ASGIApp:
    return visit.api.download(f"/v1/skills/{skill_id}/versions/{version_id}/content")


async def _chosen(visit: Visit) -> tuple[str, bytes] | None:
    if not (isinstance(file := visit.form.get("zip"), UploadFile) and file.filename):
        return None
    if not file.filename.lower().endswith(".zip"):
        raise Invalid(f"{file.filename[:80]} is not a .zip file. Paste a lone SKILL.md into the box instead.")
    return "skill.zip", await file.read()


async def _upload(visit: Visit, path: str, file: tuple[str, bytes]) -> JsonObject:
    form = httpx2.Request("POST", path, files={"files[]": file})
    return await visit.api.call("POST", path, body=form.read(), kind=form.headers["content-type"])


SKILLS = Resource(
    "/skills",
    "skill",
    template="skills",
    symbol="skills",
    title="Skills",
    purpose="A skill is instructions, with any scripts that they need. An agent reads it when a task calls for it.",
    headings=("Source",),
    more=_contents,
    verbs=("list", "show", "create", "edit", "delete"),
)

pages = [*own, *SKILLS.pages()]

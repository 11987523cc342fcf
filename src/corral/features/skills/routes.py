import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from corral.api.caller import Caller, Repeatable, Who
from corral.api.queries import PageQuery
from corral.api.responses import Download
from corral.api.routing import FILE_PART, router, takes_a_form
from corral.domain import json
from corral.domain.errors import Invalid
from corral.domain.resources.skills import LATEST
from corral.features.skills import archive, form, library
from corral.features.skills.archive import Member, Packed
from corral.features.skills.models import Shapes, SkillDeleted, SkillPage, SkillShown, VersionDeleted, VersionShown
from corral.store import Tx
from corral.store.paging import Slice

routes = router("/v1/skills", "Skills")

_LONGEST_DISPLAY_NAME = 255
_FILES = {"files[]": {"type": "array", "items": FILE_PART}}


class VersionQuery(PageQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] = 20


class SkillQuery(VersionQuery):
    source: Literal["custom", "anthropic", "anthropic_example", "plugin"] | None = None


@takes_a_form(routes, "", SkillShown, **_FILES, display_name={"type": "string"})
async def create_skill(who: Who, request: Request, shapes: Shapes) -> Response:
    field = "display_title" if shapes.legacy else "display_name"
    members, given = await form.read(request, [field])
    label = given.get(field, "").strip()
    if len(label) > _LONGEST_DISPLAY_NAME or any(character < " " for character in label):
        raise Invalid(f"{field}: must be one line of at most {_LONGEST_DISPLAY_NAME} characters")
    who, packed, digest = await _stored(who, request, members, label)
    return await who.commit(lambda tx: shapes.skill(library.create(tx, packed, digest, label)))


@takes_a_form(routes, "/{skill_id}/versions", VersionShown, **_FILES)
async def create_skill_version(who: Who, request: Request, shapes: Shapes, skill_id: str) -> Response:
    members, _ = await form.read(request, [])
    who, packed, digest = await _stored(who, request, members, "")
    return await who.commit(lambda tx: shapes.version(library.add_version(tx, skill_id, packed, digest)))


async def _stored(who: Caller, request: Request, members: Sequence[Member], label: str) -> tuple[Caller, Packed, str]:
    packed = await asyncio.to_thread(archive.pack, members)
    digest = await who.core.blobs.put(who.workspace_id, packed.zip)
    # A repeat has another boundary, so it is known by what it means and not by its bytes.
    return replace(who, repeatable=Repeatable.of(request, json.dumps([digest, label]))), packed, digest


@routes.get("", response_model=SkillPage[SkillShown])
async def list_skills(who: Who, shapes: Shapes, query: Annotated[SkillQuery, Query()]) -> Response:
    return await who.show(lambda tx: _page(library.page(tx, query.listing(), query.source).map(shapes.skill)))


@routes.get("/{skill_id}", response_model=SkillShown)
async def get_skill(who: Who, shapes: Shapes, skill_id: str) -> Response:
    return await who.show(lambda tx: shapes.skill(library.get(tx, skill_id, may_be_empty=shapes.legacy)))


@routes.delete("/{skill_id}", response_model=SkillDeleted)
async def delete_skill(who: Who, skill_id: str) -> Response:
    def delete(tx: Tx) -> SkillDeleted:
        library.delete(tx, skill_id)
        return SkillDeleted(id=skill_id, skill_id=skill_id)

    return await who.commit(delete)


@routes.get("/{skill_id}/versions", response_model=SkillPage[VersionShown])
async def list_skill_versions(
    who: Who, shapes: Shapes, skill_id: str, query: Annotated[VersionQuery, Query()]
) -> Response:
    return await who.show(lambda tx: _page(library.versions(tx, skill_id, query.listing()).map(shapes.version)))


@routes.get("/{skill_id}/versions/{version}", response_model=VersionShown)
async def get_skill_version(who: Who, shapes: Shapes, skill_id: str, version: str) -> Response:
    return await who.show(lambda tx: shapes.version(library.version(tx, skill_id, version)))


@routes.get("/{skill_id}/versions/{version}/content", response_class=Download)
async def download_skill_version(who: Who, skill_id: str, version: str) -> Response:
    chosen = await who.read(lambda tx: library.version(tx, skill_id, version))
    headers = {"content-disposition": f'attachment; filename="{chosen.name}.zip"', "x-content-type-options": "nosniff"}
    content = await library.content(who.core.blobs, who.workspace_id, chosen)
    return Response(content, headers=headers, media_type="application/zip")


@routes.delete("/{skill_id}/versions/{version}", response_model=VersionDeleted)
async def delete_skill_version(who: Who, shapes: Shapes, skill_id: str, version: str) -> Response:
    if version == LATEST:  # A retry would delete the next one too.
        raise Invalid("version: name the version to delete by its id")

    def delete(tx: Tx) -> VersionDeleted:
        gone = library.delete_version(tx, skill_id, version, may_be_last=shapes.legacy)
        return VersionDeleted(id=gone.number if shapes.legacy else gone.id, skill_version_id=gone.id)

    return await who.commit(delete)


def _page(found: Slice[Any]) -> SkillPage[Any]:
    return SkillPage(data=found.items, next_page=found.next_page, has_more=bool(found.next_page))

from dataclasses import replace
from typing import Annotated, Self

from fastapi import Query, Request, Response
from pydantic import Field, ValidationError, model_validator

from corral.api.caller import Repeatable, Who
from corral.api.queries import CommonQuery
from corral.api.responses import Download
from corral.api.routing import FILE_PART, router, takes_a_form
from corral.api.uploads import Upload
from corral.domain import json
from corral.domain.errors import Invalid
from corral.domain.resources.files import (
    LARGEST_FILE,
    File,
    FileDeleted,
    FileMetadata,
    FilePage,
    UploadOptions,
    base_name,
    media_type,
)
from corral.domain.wire import explain
from corral.operations import files, resources
from corral.store import Tx, records
from corral.store.paging import Listing, Slice

routes = router("/v1/files", "Files")

_MOST_IDS = 100


class FileQuery(CommonQuery):
    limit: Annotated[int, Field(ge=1, le=1000)] | None = None
    page: str | None = None
    after_id: str | None = None
    before_id: str | None = None
    scope_id: str | None = None
    ids: list[str] = Field(default_factory=list, alias="ids[]")

    @model_validator(mode="after")
    def _one_way_of_paging(self) -> Self:
        if sum(map(bool, (self.page, self.after_id, self.before_id, self.ids))) > 1 or (self.ids and self.limit):
            raise ValueError("give only one of page, after_id, before_id and ids[], and no limit with ids[]")
        if len(set(self.ids)) > _MOST_IDS:
            raise ValueError(f"ids[]: at most {_MOST_IDS} are allowed")
        return self

    def find(self, tx: Tx) -> Slice[File]:
        if self.ids:
            return Slice([file for file in files.among(tx, self.ids) if self.scope_id in (None, file.session_id)])
        mark = self.after_id or self.before_id
        page = files.cursor_at(tx, mark, backward=not self.after_id) if mark else self.page
        return records.page(tx, File, Listing(self.limit or 20, page), parent_id=self.scope_id)


@takes_a_form(routes, "", FileMetadata, file=FILE_PART, expires_in_seconds={"type": "integer"})
async def upload_file(who: Who, request: Request) -> Response:
    upload = Upload(request, LARGEST_FILE)
    blob = await who.core.blobs.put_stream(who.workspace_id, upload.content())
    try:
        lifetime = UploadOptions.model_validate(upload.fields).expires_in_seconds
    except ValidationError as error:
        raise Invalid(explain(error.errors())) from None
    mime_type = media_type(upload.filename, upload.content_type)
    name = base_name(upload.filename, mime_type)
    # A repeat has another boundary, so it is known by what it means and not by its bytes.
    who = replace(who, repeatable=Repeatable.of(request, json.dumps([name, mime_type, blob.digest, lifetime])))
    return await who.commit(
        lambda tx: files.create(tx, name, mime_type, blob, expires_in_seconds=lifetime).shown(extensions=who.extensions)
    )


@routes.get("", response_model=FilePage)
async def list_files(who: Who, query: Annotated[FileQuery, Query()]) -> Response:
    def page(tx: Tx) -> FilePage:
        found = query.find(tx)
        return FilePage(
            data=[file.shown(extensions=who.extensions) for file in found.items],
            next_page=found.next_page,
            has_more=bool(found.prev_page if query.before_id else found.next_page),
            first_id=found.items[0].id if found.items else None,
            last_id=found.items[-1].id if found.items else None,
        )

    return await who.show(page)


@routes.get("/{file_id}", response_model=FileMetadata)
async def get_file(who: Who, file_id: str) -> Response:
    return await who.show(lambda tx: files.get(tx, file_id).shown(extensions=who.extensions))


@routes.get("/{file_id}/content", response_class=Download)
async def download_file(who: Who, file_id: str) -> Response:
    file = await who.read(lambda tx: files.downloadable(tx, file_id))
    pieces = await who.core.blobs.stream(who.workspace_id, file.digest)
    return Download(pieces, media_type=file.mime_type, name=file.filename, size=file.size_bytes)


@routes.delete("/{file_id}", response_model=FileDeleted)
async def delete_file(who: Who, file_id: str) -> Response:
    file = await who.read(lambda tx: files.get(tx, file_id))
    response = await who.commit(lambda tx: resources.delete_file(tx, file_id))
    if file.session_id and not file.origin:
        await who.core.mounts.sync(who.workspace_id, file.session_id)
    return response

import asyncio
import json
from dataclasses import replace
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from corral.api.caller import Caller, Repeatable, Who, json_response
from corral.api.responses import Download
from corral.api.routing import FILE_PART, router, takes_a_form
from corral.domain.errors import Conflict, Invalid
from corral.domain.resources.directories import Directory, DirectoryDeleted, DirectoryMetadata
from corral.features.directories import changes
from corral.features.directories.bringing import Merge
from corral.features.directories.models import (
    Applied,
    AppliedParams,
    BroughtIn,
    ChangesQuery,
    EditsQuery,
    Listing,
    UploadQuery,
)
from corral.features.directories.receiving import receive
from corral.features.directories.sides import TOP, Sides
from corral.operations import directories
from corral.sandbox.snapshots import EMPTY, Entry
from corral.sandbox.snapshots.snapshot import PIECE_BYTES
from corral.store import Tx, checkpoints, records, references
from corral.store.append import announce

uploads = router("/v1/directories", "Directories")
of_sessions = router("/v1/sessions/{session_id}/directory", "Directories")


@takes_a_form(uploads, "", DirectoryMetadata, file=FILE_PART)
async def upload_directory(who: Who, request: Request, query: Annotated[UploadQuery, Query()]) -> Response:
    tree, blobs = await receive(who, request, query, EMPTY)
    who.core.checkpoints.expect(who.workspace_id, tree)
    who = replace(who, repeatable=Repeatable.of(request, f"{tree.digest} {query.keep}".encode()))
    return await who.commit(lambda tx: directories.create(tx, tree, blobs, keep=query.keep).shown())


@uploads.get("/{directory_id}", response_model=DirectoryMetadata)
async def get_directory(who: Who, directory_id: str) -> Response:
    return await who.show(lambda tx: records.get(tx, Directory, directory_id).shown())


@uploads.delete("/{directory_id}", response_model=DirectoryDeleted)
async def delete_directory(who: Who, directory_id: str) -> Response:
    return await who.commit(lambda tx: directories.delete(tx, directory_id))


@of_sessions.get("", response_model=Listing)
async def list_directory(who: Who, session_id: str) -> Response:
    sides = await Sides.at(who, session_id, await who.core.checkpoints.at(who.workspace_id, session_id, None))
    if not (origin := sides.files.origin):
        return json_response(Listing().model_dump_json().encode())

    def listing() -> bytes:
        entries = sides.sent.entries.items()
        files = {path.removeprefix(TOP): _described(entry) for path, entry in entries if entry.kind != "directory"}
        # Unlike pydantic, this keeps names that are not UTF-8.
        return json.dumps({**origin._asdict(), "piece_bytes": PIECE_BYTES, "files": files}).encode()

    return json_response(await asyncio.to_thread(listing))


@takes_a_form(of_sessions, "", BroughtIn, file=FILE_PART)
async def bring_in_edits(
    who: Who, request: Request, session_id: str, query: Annotated[EditsQuery, Query()]
) -> Response:
    who = replace(who, repeatable=Repeatable.of(request, query.model_dump_json().encode()))
    if answer := await who.repeated():
        return answer
    sides = await _present(who, session_id)
    if not sides.files.origin:
        raise Invalid(f"Session {session_id} was not started from a directory.")
    if query.tree != sides.files.origin.tree:
        raise Conflict("The session's files have been brought up to date, or rewound, since they were listed.")
    merge = Merge(sides, *await receive(who, request, query, sides.sent))
    await merge.prepare(query.source)
    return await who.commit(merge.commit)


@of_sessions.get("/changes", response_class=Download)
async def download_changes(who: Who, session_id: str, query: Annotated[ChangesQuery, Query()]) -> Response:
    """A bundle with each changed file as it was and as it is."""
    if query.at is None:
        sides = await _present(who, session_id)
    else:
        sides = await Sides.at(who, session_id, await who.core.checkpoints.at(who.workspace_id, session_id, query.at))
    base = sides.sent if query.new_to is None else await sides.base(query.new_to)
    headers = {
        "corral-checkpoint": sides.checkpoint.id if sides.checkpoint else "",
        "corral-applied-before": "false" if base is sides.sent else "true",
        "x-content-type-options": "nosniff",
    }
    pieces = changes.bundle(base, sides, await changes.since(base, sides))
    return StreamingResponse(pieces, media_type="application/octet-stream", headers=headers)


@of_sessions.post("/applied", response_model=Applied)
async def record_apply(who: Who, session_id: str, params: AppliedParams) -> Response:
    """Says that a directory has taken a checkpoint's changes, so that later merges start from there."""
    if not (checkpoint := await who.read(lambda tx: checkpoints.named(tx, session_id, params.checkpoint))):
        raise Invalid(f"checkpoint: session {session_id} has no checkpoint {params.checkpoint!r}.")
    event, blobs = await changes.applied(await Sides.at(who, session_id, checkpoint), params)

    def record(tx: Tx) -> Applied:
        announce(tx, session_id, [event])
        references.add(tx, session_id, blobs)
        return event

    return await who.commit(record)


async def _present(who: Caller, session_id: str) -> Sides:
    await who.core.checkpoints.at(who.workspace_id, session_id, None)  # Raises `NotFound`.
    return await Sides.at(who, session_id, await who.core.checkpoints.present(who.workspace_id, session_id))


def _described(entry: Entry) -> str:
    if entry.kind == "link":
        return f"-> {entry.target}"
    return " ".join([f"{entry.mode:o}", str(entry.size), *(digest for _, digest in entry.pieces)])

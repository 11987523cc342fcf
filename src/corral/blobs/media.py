"""Moves images and PDFs between content blocks and blobs, so that the log stays small."""

import base64
from collections.abc import Sequence

from corral.blobs.service import Blobs
from corral.domain import json
from corral.domain.blocks import Base64Source, BlobSource, Block, DocumentBlock, ImageBlock
from corral.domain.errors import Invalid


async def stow(blobs: Blobs, workspace_id: str, blocks: Sequence[Block]) -> list[Block]:
    stowed = list(blocks)
    for index, block in enumerate(blocks):
        if isinstance(block, ImageBlock | DocumentBlock) and isinstance(source := block.source, Base64Source):
            try:
                data = base64.b64decode("".join(source.data.split()), validate=True)
            except ValueError:
                raise Invalid(f"content.{index}.source.data: not valid base64") from None
            reference = BlobSource(media_type=source.media_type, digest=await blobs.put(workspace_id, data))
            stowed[index] = block.model_copy(update={"source": reference})
    return stowed


async def inline(blobs: Blobs, workspace_id: str, event: bytes) -> bytes:
    """Turns a stored event back into the JSON that the API shows."""
    if b'"type":"blob"' not in event:
        return event
    fields = json.loads(event)
    for block in fields.get("content") or ():
        if isinstance(source := block.get("source"), dict) and source["type"] == "blob":
            if named := source.get("named"):
                block["source"] = named
                continue
            data = base64.b64encode(await blobs.get(workspace_id, source["digest"])).decode()
            block["source"] = {"type": "base64", "media_type": source["media_type"], "data": data}
    return json.dumps(fields)

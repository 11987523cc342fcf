"""From what a server returns to content blocks: scrubbed first, so that no cut can split a secret, then bounded."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, assert_never

from mcp import types

from corral.domain import json
from corral.domain.blocks import Base64Source, Block, DocumentBlock, ImageBlock, TextBlock
from corral.domain.errors import Invalid
from corral.features.mcp.scrubbing import Secrets, shorten

MOST_MEDIA = 20
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

Contents = types.TextResourceContents | types.BlobResourceContents
Piece = str | ImageBlock | DocumentBlock


def of_call(result: types.CallToolResult, secrets: Secrets) -> Iterator[Piece]:
    for block in result.content:
        match block:
            case types.TextContent():
                yield block.text
            case types.ImageContent() | types.AudioContent():
                yield _binary(block.data, block.mime_type, secrets)
            case types.ResourceLink():
                yield f"Resource: {_entry(block.uri, block)}"
            case types.EmbeddedResource():
                yield from of_resources([block.resource], secrets, labelled=True)
            case _:
                assert_never(block)
    if result.structured_content is not None and not _repeats(result.structured_content, result.content):
        yield json.text(secrets.scrub_json(json.clean(result.structured_content)))


def of_resources(contents: Iterable[Contents], secrets: Secrets, *, labelled: bool) -> Iterator[Piece]:
    for item in contents:
        if labelled:
            yield f"Resource {item.uri}:"
        yield item.text if isinstance(item, types.TextResourceContents) else _binary(item.blob, item.mime_type, secrets)


def of_listing(
    resources: Sequence[types.Resource], templates: Sequence[types.ResourceTemplate], next_cursor: str | None
) -> Iterator[Piece]:
    lines = [_entry(resource.uri, resource) for resource in resources]
    lines += [f"Template: {_entry(template.uri_template, template)}" for template in templates]
    if next_cursor:
        lines.insert(0, f"There are more. For the next page, pass the cursor {json.text(next_cursor)}.")
    yield "\n".join(lines) or "The server lists no resources."


def blocks(pieces: Iterable[Piece], secrets: Secrets, most_characters: int) -> list[Block]:
    kept: list[Block] = []
    room = most_characters
    for is_text, run in groupby(_few_media(pieces), lambda piece: isinstance(piece, str)):
        if not is_text:
            kept += (piece for piece in run if not isinstance(piece, str))
        elif (text := secrets.scrub("\n\n".join(map(str, run)))).strip():
            kept.append(TextBlock(text=shorten(text, room)))
            room = max(0, room - len(text))
    return kept or [TextBlock(text="(no output)")]


def _few_media(pieces: Iterable[Piece]) -> Iterator[Piece]:
    media = 0
    for piece in pieces:
        media += not isinstance(piece, str)
        if isinstance(piece, str) or media <= MOST_MEDIA:
            yield piece
    if media > MOST_MEDIA:
        yield f"[{media - MOST_MEDIA} more images or documents were left out.]"


def _binary(encoded: str, media_type: str | None, secrets: Secrets) -> Piece:
    kind = (media_type or "application/octet-stream").partition(";")[0].strip().lower()
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        return f"[Left out: {kind} content that is not valid base64.]"
    if kind in (*_IMAGES, "application/pdf"):
        if secrets.appear_in(data):
            return f"[Left out: {kind} content that holds a secret.]"
        source = Base64Source(media_type=kind, data=encoded)
        return ImageBlock(source=source) if kind in _IMAGES else DocumentBlock(source=source)
    if kind.startswith("text/") or kind.endswith(("json", "xml", "yaml")):
        return data.decode(errors="replace")
    return f"[Left out: {len(data):,} bytes of {kind}, which a model cannot read.]"


def _entry(uri: str, resource: types.Resource | types.ResourceTemplate) -> str:
    return " | ".join(filter(None, [uri, resource.title or resource.name, resource.mime_type, resource.description]))


def _repeats(structured: Any, content: Sequence[types.ContentBlock]) -> bool:
    """Most servers send their structured result as text too. SDKs wrap one that is no object as `{"result": ...}`."""
    texts = [block.text for block in content if isinstance(block, types.TextContent)]
    if texts and isinstance(structured, dict) and structured.keys() == {"result"}:
        return True
    for text in texts:
        with suppress(Invalid):
            if json.parse(text) == structured:
                return True
    return False

"""Content blocks: what messages and tool results are made of."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from corral.domain.resources.common import Id
from corral.domain.wire import Wire


class Base64Source(Wire):
    type: Literal["base64"] = "base64"
    media_type: str
    data: str


class TextSource(Wire):
    type: Literal["text"] = "text"
    media_type: Literal["text/plain"]
    data: str


class UrlSource(Wire):
    type: Literal["url"] = "url"
    url: str


class FileSource(Wire):
    type: Literal["file"] = "file"
    file_id: Id


class BlobSource(Wire):
    """How the log holds a `Base64Source`. Clients neither send nor see it."""

    type: Literal["blob"] = "blob"
    media_type: str
    digest: str
    named: FileSource | UrlSource | None = Field(default=None, exclude_if=lambda named: named is None)
    """What the client sent in place of the data, and is shown."""


class TextBlock(Wire):
    type: Literal["text"] = "text"
    text: str


class ImageBlock(Wire):
    type: Literal["image"] = "image"
    source: Annotated[Base64Source | UrlSource | FileSource | SkipJsonSchema[BlobSource], Field(discriminator="type")]


class DocumentBlock(Wire):
    type: Literal["document"] = "document"
    source: Annotated[
        Base64Source | TextSource | UrlSource | FileSource | SkipJsonSchema[BlobSource], Field(discriminator="type")
    ]
    title: str | None = None
    context: str | None = None


class Citations(Wire):
    enabled: bool


class SearchResultBlock(Wire):
    type: Literal["search_result"] = "search_result"
    source: str
    title: str
    content: list[TextBlock]
    citations: Citations


MessageBlock = Annotated[TextBlock | ImageBlock | DocumentBlock, Field(discriminator="type")]
Block = Annotated[TextBlock | ImageBlock | DocumentBlock | SearchResultBlock, Field(discriminator="type")]

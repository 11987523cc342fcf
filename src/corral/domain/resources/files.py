"""Files: those that clients upload, a session's copies of them, and what an agent leaves in its outputs folder."""

import mimetypes
import re
from datetime import datetime
from functools import cache
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from corral.domain.resources.common import Page, Record
from corral.domain.wire import Wire

LARGEST_FILE = 500 * 2**20
UNKNOWN_TYPE = "application/octet-stream"

_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,100}/[a-z0-9][a-z0-9.+_-]{0,100}")
_OFFICE = "application/vnd.openxmlformats-officedocument"
_MORE_TYPES = {
    ".md": "text/markdown",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".webp": "image/webp",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
}


class FileScope(Wire):
    type: Literal["session"] = "session"
    id: str


class FileNotes(Wire):
    """What `?include=corral` adds to a file."""

    sha256: str
    path: str | None
    """Where an output lies in the outputs folder."""


class FileMetadata(Wire):
    type: Literal["file"] = "file"
    id: str
    created_at: datetime
    filename: str
    mime_type: str
    size_bytes: int
    downloadable: bool
    expires_at: datetime | None
    scope: FileScope | None
    corral: FileNotes | None = Field(default=None, exclude_if=lambda notes: notes is None)


class Origin(Wire):
    """The file in the outputs folder that an output was read from."""

    path: str
    stamp: str
    """Changes whenever the content may have."""


class File(Record):
    """A deleted file stays as an archived record. For an output, that keeps the next turn from listing it again."""

    kind: ClassVar[str] = "file"

    filename: str
    mime_type: str
    size_bytes: int
    digest: str
    expires_at: datetime | None = None
    session_id: str | None = None
    origin: Origin | None = None

    @property
    def parent_id(self) -> str:
        return self.session_id or ""

    def shown(self, *, extensions: bool) -> FileMetadata:
        notes = FileNotes(sha256=self.digest, path=self.origin.path if self.origin else None)
        return FileMetadata(
            **self.model_dump(include=set(FileMetadata.model_fields)),
            downloadable=self.origin is not None,
            scope=FileScope(id=self.session_id) if self.session_id else None,
            corral=notes if extensions else None,
        )


class UploadOptions(Wire):
    expires_in_seconds: Annotated[int, Field(ge=3600, le=7_776_000)] | None = None


class FilePage(Page[FileMetadata]):
    """Serves both ways of paging: by `page`, and by `after_id` or `before_id` as older SDKs do."""

    has_more: bool
    first_id: str | None
    last_id: str | None


class FileDeleted(Wire):
    type: Literal["file_deleted"] = "file_deleted"
    id: str


def media_type(filename: str, claimed: str = "") -> str:
    """What the sender claims, if that says anything, or else what the name suggests. It is safe in a header."""
    claimed = claimed.partition(";")[0].strip().lower()
    if claimed != UNKNOWN_TYPE and _MEDIA_TYPE.fullmatch(claimed):
        return claimed
    return _known().types_map[True].get("." + filename.rpartition(".")[2].lower(), UNKNOWN_TYPE)


def base_name(filename: str, mime_type: str) -> str:
    name = re.split(r"[/\\]", filename)[-1]
    if name not in ("", ".", ".."):
        return name
    extension = None if mime_type == UNKNOWN_TYPE else _known().guess_extension(mime_type)
    return "unnamed" + (extension or "")


@cache
def _known() -> mimetypes.MimeTypes:
    """Python's own table and not the host's, so that every server gives the same answer."""
    known = mimetypes.MimeTypes()
    for extension, name in _MORE_TYPES.items():
        known.add_type(name, extension)
    return known

"""A person's directory, uploaded once for any number of sessions to start from."""

from datetime import datetime
from typing import ClassVar, Literal

from corral.domain.resources.common import Record
from corral.domain.wire import Wire


class DirectoryMetadata(Wire):
    type: Literal["directory"] = "directory"
    id: str
    created_at: datetime
    expires_at: datetime | None
    files: int
    size_bytes: int


class Directory(Record):
    kind: ClassVar[str] = "directory"

    expires_at: datetime | None
    files: int
    size_bytes: int
    manifest: str
    blobs: list[str]

    def shown(self) -> DirectoryMetadata:
        return DirectoryMetadata(**self.model_dump(include=set(DirectoryMetadata.model_fields)))


class DirectoryDeleted(Wire):
    type: Literal["directory_deleted"] = "directory_deleted"
    id: str

"""Memory stores: folders of text that outlive sessions, with every change kept as a version."""

import hashlib
import re
import unicodedata
from datetime import datetime
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, StringConstraints

from corral.domain.errors import Conflict, Invalid
from corral.domain.resources.common import Metadata, MetadataPatch, Record
from corral.domain.wire import Wire

LARGEST_MEMORY = 102_400
MOST_MEMORIES = 2000

_LONGEST_PATH, _MOST_SEGMENTS = 1024, 20
_INVISIBLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}

Operation = Literal["created", "modified", "deleted"]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


def check_path(path: str) -> None:
    segments = path.split("/")[1:]
    if not path.startswith("/"):
        raise Invalid("path: must start with /")
    if len(path.encode(errors="replace")) > _LONGEST_PATH or len(segments) > _MOST_SEGMENTS:
        raise Invalid(f"path: may have at most {_LONGEST_PATH:,} bytes and {_MOST_SEGMENTS} segments")
    if {"", ".", ".."} & set(segments):
        raise Invalid("path: must have no empty, '.' or '..' segment")
    if odd := next((each for each in path if unicodedata.category(each) in _INVISIBLE), None):
        raise Invalid(f"path: must be UTF-8 with no control or format characters, and has U+{ord(odd):04X}")
    if not unicodedata.is_normalized("NFC", path):
        raise Invalid("path: must be in Unicode Normalization Form C")


def check_size(size: int) -> None:
    if size > LARGEST_MEMORY:
        raise Invalid(f"content: a memory may have at most {LARGEST_MEMORY:,} bytes, and this has {size:,}")


def check_room(count: int) -> None:
    if count >= MOST_MEMORIES:
        raise Invalid(f"A store holds at most {MOST_MEMORIES:,} memories, and this one is full.")


def sha256(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def _name(name: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f]", name):
        raise ValueError("must have no control characters")
    return name


_Name = Annotated[str, StringConstraints(min_length=1, max_length=255), AfterValidator(_name)]
_Description = Annotated[str, StringConstraints(max_length=1024)]


class MemoryStoreCreate(Wire):
    name: _Name
    description: _Description = ""
    metadata: Metadata = Field(default_factory=dict)


class MemoryStoreUpdate(Wire):
    name: _Name | None = None
    description: _Description | None = None
    metadata: MetadataPatch | None = None


class MemoryStore(Record):
    kind: ClassVar[str] = "memory_store"

    type: Literal["memory_store"] = "memory_store"
    name: str
    description: str
    metadata: dict[str, str]


class MemoryStoreDeleted(Wire):
    type: Literal["memory_store_deleted"] = "memory_store_deleted"
    id: str


class MemoryCreate(Wire):
    path: str
    content: str


class Precondition(Wire):
    type: Literal["content_sha256"]
    content_sha256: Sha256


class MemoryUpdate(Wire):
    path: str | None = None
    content: str | None = None
    precondition: Precondition | None = None


class Memory(Wire):
    type: Literal["memory"] = "memory"
    id: str
    memory_store_id: str
    memory_version_id: str
    path: str
    content: str | None
    content_sha256: str
    content_size_bytes: int
    created_at: datetime
    updated_at: datetime


class MemoryPrefix(Wire):
    type: Literal["memory_prefix"] = "memory_prefix"
    path: str


class MemoryDeleted(Wire):
    type: Literal["memory_deleted"] = "memory_deleted"
    id: str


class SessionActor(Wire):
    type: Literal["session_actor"] = "session_actor"
    session_id: str


class ApiActor(Wire):
    type: Literal["api_actor"] = "api_actor"
    api_key_id: str


Actor = Annotated[SessionActor | ApiActor, Field(discriminator="type")]


class MemoryVersion(Wire):
    type: Literal["memory_version"] = "memory_version"
    id: str
    memory_id: str
    memory_store_id: str
    operation: Operation
    path: str | None
    content: str | None
    content_sha256: str | None
    content_size_bytes: int | None
    created_at: datetime
    created_by: Actor | None
    redacted_at: datetime | None = None
    redacted_by: Actor | None = None


class PathTaken(Conflict):
    kind = "memory_path_conflict_error"

    def __init__(self, path: str, other: Memory) -> None:
        why = "is taken" if other.path == path else f"clashes with {other.path}: no name can be a file and a folder"
        super().__init__(f"path: {path} {why}")
        self.fields = {"conflicting_memory_id": other.id, "conflicting_path": other.path}


class PreconditionFailed(Conflict):
    kind = "memory_precondition_failed_error"

"""The files, repositories and memory stores that a session is given."""

import re
from datetime import datetime
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints

from corral.domain.resources.common import Id, Record
from corral.domain.wire import Wire

UPLOADS = PurePosixPath("/mnt/session/uploads")
WORKSPACE = PurePosixPath("/workspace")
MEMORY = PurePosixPath("/mnt/memory")
MOST_FILES, MOST_REPOSITORIES, MOST_MEMORY_STORES = 500, 50, 8

_REPOSITORY_URL = re.compile(r"https://[a-z0-9][a-z0-9.-]*(:\d{1,5})?(/(?!\.\.?(/|$))([\w.~+@-]|%20)+)+/?", re.A | re.I)
_NOT_IN_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|^[-/]|[/.]$|\.lock(/|$)")


def _mount_path(path: str) -> str:
    parts = PurePosixPath(path).parts
    if ".." in parts or re.search(r"[\x00-\x1f\x7f]", path):
        raise ValueError("must have no '..' and no control characters")
    if len(parts) > 32 or any(len(part.encode()) > 255 for part in parts) or len(path.encode()) > 1024:
        raise ValueError("may have at most 1,024 bytes and 32 names, each of at most 255 bytes")
    return path


def _repository_url(url: str) -> str:
    if re.match(r"https://[^/]*@", url):
        raise ValueError("must hold no credentials: give the token as authorization_token")
    if not _REPOSITORY_URL.fullmatch(url) or urlsplit(url).port == 0:
        raise ValueError("must have the form https://HOST/PATH, such as https://git.example.com/team/project")
    return url


def _branch(name: str) -> str:
    if _NOT_IN_A_BRANCH.search(name):
        raise ValueError("is not a name that Git allows for a branch")
    return name


def _token(token: SecretStr) -> SecretStr:
    trimmed = token.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]{1,4096}", trimmed):
        raise ValueError("must be 1 to 4,096 printable ASCII characters, with no spaces")
    return SecretStr(trimmed)


_MountPath = Annotated[str, StringConstraints(min_length=1, max_length=1024), AfterValidator(_mount_path)]
_Token = Annotated[SecretStr, AfterValidator(_token)]
Access = Literal["read_write", "read_only"]


class Branch(Wire):
    type: Literal["branch"]
    name: Annotated[str, StringConstraints(min_length=1, max_length=255), AfterValidator(_branch)]


class Commit(Wire):
    type: Literal["commit"]
    sha: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{7,64}$")]


Checkout = Annotated[Branch | Commit, Field(discriminator="type")]


class FileParams(Wire):
    type: Literal["file"]
    file_id: Id
    mount_path: _MountPath | None = None


class RepositoryParams(Wire):
    type: Literal["github_repository"]
    url: Annotated[str, StringConstraints(max_length=2048), AfterValidator(_repository_url)]
    authorization_token: _Token | None = None
    checkout: Checkout | None = None
    mount_path: _MountPath | None = None


class MemoryStoreParams(Wire):
    type: Literal["memory_store"]
    memory_store_id: Id
    access: Access | None = None
    instructions: Annotated[str, StringConstraints(max_length=4096)] | None = None


ResourceParams = Annotated[FileParams | RepositoryParams | MemoryStoreParams, Field(discriminator="type")]


class TokenRotation(Wire):
    authorization_token: _Token


class _Resource(Wire):
    id: str
    created_at: datetime
    updated_at: datetime
    mount_path: str


class FileResource(_Resource):
    type: Literal["file"] = "file"
    file_id: str


class RepositoryResource(_Resource):
    type: Literal["github_repository"] = "github_repository"
    url: str
    checkout: Checkout | None


class MemoryStoreResource(Wire):
    """The name and the description are as they were when the session was created."""

    type: Literal["memory_store"] = "memory_store"
    memory_store_id: str
    mount_path: str
    access: Access
    name: str
    description: str
    instructions: str | None


Resource = Annotated[FileResource | RepositoryResource | MemoryStoreResource, Field(discriminator="type")]


class ResourceDeleted(Wire):
    type: Literal["session_resource_deleted"] = "session_resource_deleted"
    id: str
    session_resource_id: str


class FileCopy(Wire):
    file_id: str
    filename: str
    size_bytes: int
    digest: str


class Repository(Wire):
    """Its token is a sealed secret, kept under the resource's id."""

    url: str
    checkout: Checkout | None


class MemoryReceipt(Wire):
    """What became of the last batch of edits that a session sent to a store. With it, none is applied twice."""

    batch_id: str
    refusals: dict[str, str]
    conflicts: dict[str, str]


class SessionResource(Record):
    """A resource as it is stored."""

    kind: ClassVar[str] = "session_resource"

    session_id: str
    mount_path: str
    content: FileCopy | Repository | MemoryStoreResource
    receipt: MemoryReceipt | None = None

    @property
    def parent_id(self) -> str:
        return self.session_id

    @property
    def name(self) -> str | None:
        """What the records table finds it by."""
        return self.content.memory_store_id if isinstance(self.content, MemoryStoreResource) else None

    def shown(self) -> FileResource | RepositoryResource | MemoryStoreResource:
        if isinstance(self.content, MemoryStoreResource):
            return self.content
        common = self.model_dump(include=set(_Resource.model_fields))
        if isinstance(self.content, FileCopy):
            return FileResource(**common, file_id=self.content.file_id)
        return RepositoryResource(**common, url=self.content.url, checkout=self.content.checkout)

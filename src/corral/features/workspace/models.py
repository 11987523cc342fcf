"""What the routes take and return."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from corral.api.queries import CommonQuery
from corral.domain import clock
from corral.domain.resources.common import Page
from corral.domain.wire import Wire
from corral.sandbox.snapshots import Entry, shown
from corral.sandbox.snapshots.patches import Omission
from corral.sandbox.snapshots.snapshot import Flaw, Kind

_POINT = "An event's id, a page's `checkpoint`, or `start`."
_LAST_DATE = 253_402_300_799 * clock.SECOND

SandboxPath = Annotated[str, Field(pattern="^/")]
Side = Annotated[int, Field(ge=1, le=9999)]


class AtQuery(CommonQuery):
    at: str | None = Field(None, description=f"{_POINT} Default: the present.")


class TreeQuery(AtQuery):
    path: SandboxPath = Field("/", description="Only this file, or what is in this folder.")
    depth: Annotated[int, Field(ge=1)] | None = Field(None, description="Only so many levels below `path`.")
    limit: Annotated[int, Field(ge=1, le=5000)] = 1000
    page: str | None = None


class DiffQuery(AtQuery):
    since: str = Field("start", description=_POINT)
    path: SandboxPath = Field("/", description="Only this file, or what is in this folder.")
    all: bool = Field(False, description="Also the home folder, caches and the insides of .git.")
    patches: bool = True
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    page: str | None = None


class ContentQuery(AtQuery):
    path: SandboxPath


class ShellQuery(AtQuery):
    term: Annotated[str, Field(pattern=r"^[\w.+-]{1,64}$")] | None = Field(None, description="Asks for a terminal.")
    rows: Side = 24
    columns: Side = 80


class ShellInput(Wire):
    data: Annotated[
        str, Field(max_length=2**17, pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")
    ] = ""
    """In base64."""
    size: tuple[Side, Side] | None = None
    """A terminal's new rows and columns."""
    end: bool = False


class Item(Wire):
    path: str
    type: Kind
    mode: str | None = None
    size: int | None = None
    modified_at: datetime | None = None
    target: str | None = None
    inexact: Flaw | None = None

    @classmethod
    def of(cls, path: str, entry: Entry) -> "Item":
        details: dict[str, Any] = {}
        if entry.kind == "link":
            details = {"target": shown(entry.target)}
        elif entry.is_saved:
            details = {"mode": f"{entry.mode:04o}"}
            if entry.kind == "file":
                moment = min(max(entry.mtime_ns // 1000, 0), _LAST_DATE)
                details |= {"size": entry.size, "modified_at": clock.to_datetime(moment)}
        return cls(path=shown(path), type=entry.kind, inexact=entry.flaw, **details)


class Change(Wire):
    path: str
    change: Literal["added", "modified", "removed"]
    old: Item | None
    new: Item | None
    patch: str | None = None
    """The hunks of a unified diff, without its two header lines."""
    omitted: Omission | None = None


class Tree(Page[Item]):
    checkpoint: str
    total: int


class Diff(Page[Change]):
    checkpoint: str
    total: int

"""What the routes take and return, and what they log."""

from typing import Annotated, Literal

from pydantic import Field

from corral.api.queries import CommonQuery
from corral.domain.events.base import Event
from corral.domain.resources.common import Id
from corral.domain.wire import Wire

Source = Annotated[str, Field(pattern=r"^[\w-]{0,64}$", description="What the sender knows the directory by.")]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class Sent(CommonQuery):
    source: Source = ""
    commit: Commit | None = Field(None, description="The sender's HEAD.")


class UploadQuery(Sent):
    keep: bool = Field(False, description="Until it is deleted, and not for a day.")


class EditsQuery(Sent):
    tree: Id = Field(description="The listing's, from which the bundle says how the directory now differs.")


class ChangesQuery(CommonQuery):
    at: Id | None = Field(None, description="An event's id. Default: the present.")
    new_to: Source | None = Field(None, description="Leave out what has been applied to this directory.")


class Listing(Wire):
    """The directory as it was last sent. Every field is null for a session without one."""

    tree: str | None = None
    source: str | None = None
    commit: str | None = None
    piece_bytes: int | None = None
    files: dict[str, str] | None = None
    """By path: `-> TARGET` for a link, or a file's octal mode, its size and the SHA-256 of each piece."""


class AppliedParams(Wire):
    checkpoint: Id
    source: Source
    left_out: list[str] = Field(default_factory=list)


class Applied(Event):
    type: Literal["corral.directory_applied"] = "corral.directory_applied"
    session_id: str
    source: str
    sent_tree: str
    tree: str
    """That directory with the changes that it now has."""


class BroughtIn(Event):
    type: Literal["corral.directory_brought_in"] = "corral.directory_brought_in"
    tree: str
    changes: int = 0
    conflicts: list[str] = Field(default_factory=list)

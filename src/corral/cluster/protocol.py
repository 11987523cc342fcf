"""What a brain asks of a hands node. A request names its thread, and the node reads the rest from the log."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field
from pydantic_core import to_jsonable_python

from corral.domain.blocks import Block
from corral.domain.calls import Conduct
from corral.domain.events import Event, parse
from corral.domain.json import JsonObject
from corral.domain.messages import ToolSpec
from corral.domain.profile import Profile
from corral.domain.resources.tools import PermissionPolicy
from corral.domain.wire import Wire
from corral.store.jobs import DueJob

PATH = "/node"
TOKEN_HEADER = "corral-cluster-token"
MISDIRECTED = 421


class ForThread(Wire):
    thread_id: str
    epoch: int


class OfferTools(ForThread):
    ask: Literal["offer"] = "offer"
    profile: Profile


class UseTool(ForThread):
    ask: Literal["bind", "run", "stop"]
    tool: str
    call_id: str = ""
    input: JsonObject = Field(default_factory=dict)
    binding: str | None = None
    memo: JsonObject = Field(default_factory=dict)


class CheckGates(ForThread):
    ask: Literal["check"] = "check"
    stop: str


class RunJob(Wire):
    ask: Literal["job"] = "job"
    job: DueJob


Question = Annotated[OfferTools | UseTool | CheckGates | RunJob, Field(discriminator="ask")]


class Request(Wire):
    workspace_id: str
    session_id: str
    question: Question


class ToolCard(Wire):
    spec: ToolSpec
    conduct: Conduct
    permission: PermissionPolicy
    deferrable: bool
    logged_as: str


class Answer(Wire):
    """Each question fills the fields that it needs. The reply is blank lines, as a pulse, and then this."""

    error: str | None = None
    retry: bool = False
    """The error may pass, as when the database is away."""
    moved: bool = False
    tools: list[ToolCard] = Field(default_factory=list)
    text: str | None = None
    """A prompt or a binding."""
    content: list[Block] = Field(default_factory=list)
    is_error: bool = False
    memo: JsonObject = Field(default_factory=dict)
    packed_events: list[JsonObject] = Field(default_factory=list)

    @property
    def events(self) -> list[Event]:
        return [parse(fields) for fields in self.packed_events]


def packed(events: Iterable[Event]) -> list[JsonObject]:
    """With their private parts."""
    return [_packed(event) for event in events]


def _packed(event: Event) -> JsonObject:
    fields = event.model_dump(mode="json")
    if private := getattr(event, "private", None):
        fields["private"] = to_jsonable_python(private)
    return fields

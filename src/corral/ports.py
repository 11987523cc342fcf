"""The four ways in which a feature plugs in: a Tool, a Mount, a Gate and a Job."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from corral.domain.binds import Bind
from corral.domain.blocks import Block, TextBlock
from corral.domain.calls import Conduct
from corral.domain.events import Event
from corral.domain.events.calls import ToolUse, Use
from corral.domain.events.session import AnyProblem
from corral.domain.json import JsonObject
from corral.domain.messages import ToolSpec
from corral.domain.profile import Profile
from corral.domain.resources.tools import ALWAYS_ALLOW, PermissionPolicy
from corral.domain.scope import Scope
from corral.store import Tx
from corral.store.jobs import DueJob


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    """The id of the call's event."""
    input: JsonObject
    scope: Scope
    binding: str | None = None
    """What `Tool.bind` returned, as the log has it. It may date from before a crash."""
    memo: JsonObject = field(default_factory=dict)
    """The memos of this thread's logged results in the tool's lane, merged."""


@dataclass(frozen=True, slots=True)
class Outcome:
    content: Sequence[Block]
    is_error: bool = False
    memo: JsonObject = field(default_factory=dict)
    """Logged with the result, for later calls in the lane: a shell's directory, for one."""
    events: Sequence[Event] = ()
    """Further events to log with the result."""
    effect: Callable[[Tx], object] | None = None
    """A transactional tool's write. It commits with the result or not at all."""

    @classmethod
    def text(cls, text: str) -> "Outcome":
        return cls([TextBlock(text=text)])

    @classmethod
    def error(cls, text: str) -> "Outcome":
        return cls([TextBlock(text=text)], is_error=True)


class Tool(ABC):
    """Something that the model can call. An exception from any method becomes the call's error result."""

    spec: ToolSpec
    conduct: Conduct
    permission: PermissionPolicy = ALWAYS_ALLOW
    deferrable: bool = False
    """Whether its schema may be left out of requests until the model looks for it."""

    def use(self, **fields: Any) -> Use:
        """The event that logs a call."""
        return ToolUse(name=self.spec.name, **fields)

    async def bind(self, scope: Scope) -> str:
        """Readies whatever will run a journalled or once-only call, and names it. The name is logged before `run`."""
        return ""

    def bound(self, scope: Scope) -> str | None:
        """What `bind` would return, if that is known without waiting. This saves a commit."""
        return None

    @abstractmethod
    async def run(self, call: Call) -> Outcome:
        """Being cancelled only means that this brain stops listening. It may be shutting down."""

    async def stop(self, call: Call) -> Outcome:
        """Ends a bound call that the user interrupted, after `run` was cancelled or lost in a crash."""
        return Outcome.error("Interrupted by the user. The call had started, so it may have taken effect.")


@dataclass(frozen=True, slots=True)
class Offer:
    tools: Sequence[Tool] = ()
    prompt: str = ""
    """What the model should know about these tools. It joins the system prompt."""
    events: Sequence[Event] = ()
    """Notices to log, such as a server that could not be reached. Only a note with a key may be offered again."""


class Toolset(Protocol):
    async def offer(self, scope: Scope, profile: Profile) -> Offer:
        """The tools that this thread has now. It is asked before every model request, so it must be quick."""


@dataclass(frozen=True, slots=True)
class Mounted:
    binds: Sequence[Bind] = ()
    environment: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """A tuple is folders to put at the front of a search path such as PATH, which several mounts can extend."""
    problems: Sequence[AnyProblem] = ()
    """Each is logged as a `session.error` and told to the model. The sandbox starts all the same."""


class Mount(Protocol):
    """Files that appear in the sandbox."""

    name: str

    async def prepare(self, scope: Scope, folder: Path) -> Mounted:
        """Runs before each start of a sandbox, beside the other mounts. An exception becomes a problem.

        `folder` is this mount's own, and lasts as long as the session. An interrupt leaves the work running for the
        next call. Stopping the sandbox or the server cancels it.
        """


@dataclass(frozen=True, slots=True)
class Verdict:
    feedback: str | None = None
    """Sends the thread back to work with these words. Only a turn that ended by itself can be sent back."""
    events: Sequence[Event] = ()


TURN_ENDS = frozenset({"end_turn", "asked", "interrupted", "retries_exhausted", "refusal"})
EVERY_STOP = TURN_ENDS | {"requires_action", "budget_reached", "delegated"}


class Gate(Protocol):
    """Runs before a thread goes idle. After a crash it runs again."""

    name: str

    def stops(self, scope: Scope) -> frozenset[str]:
        """The stop reasons before which it has to run. Besides the API's, there are "interrupted", "asked", and
        "delegated" for a thread that waits for its children: "end_turn" comes only when they are done.

        This is asked before every commit, so it must be quick. A gate with nothing to do should name none.
        """

    async def check(self, scope: Scope, stop: str) -> Verdict: ...


@dataclass(frozen=True, slots=True)
class Job:
    """Runs the rows of one kind in the jobs table: at least once, and one at a time for each key."""

    kind: str
    run: Callable[[DueJob], Awaitable[None]]
    at_hands: bool = False
    """Its key is a session's id, and in a cluster it runs on the node that has that session's files."""
    appointment: bool = False
    """Whether a server that exits when idle stays for a row of this kind, however far off it is due."""

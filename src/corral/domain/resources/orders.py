"""Work orders: an objective, the rules that the runtime holds a session to, and the proof of how it went."""

import re
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from corral.domain import patterns
from corral.domain.events.base import Event
from corral.domain.events.context import Words
from corral.domain.resources.common import Name, Record
from corral.domain.resources.tools import require_distinct
from corral.domain.wire import Wire

Status = Literal["running", "needs_input", "verified", "unverified", "failed"]
Reason = Literal["checks", "setup", "sources", "asked", "budget", "time", "interrupted", "error", "dry_run"]

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) *(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"


def _seconds(time: Any) -> Any:
    if not isinstance(time, str):
        return time
    if not re.fullmatch(f"({_AMOUNT})+", words := time.strip().lower()):
        raise ValueError("must be a time with its unit, such as 90s, 45m or 1h30m")
    return sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_AMOUNT, words))


def _distinct_variables(inputs: dict[str, str]) -> dict[str, str]:
    require_distinct(map(variable, inputs), "the variable")
    return inputs


def variable(input_name: str) -> str:
    return f"INPUT_{input_name.upper().replace('-', '_')}"


_Value = Annotated[str, StringConstraints(max_length=20_000, pattern=r"^[^\x00]*$")]
_Command = Annotated[str, StringConstraints(max_length=20_000, pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")]
_Commands = Annotated[list[_Command], Field(max_length=50)]
_Path = Annotated[str, StringConstraints(max_length=1024), AfterValidator(patterns.checked)]
_Paths = Annotated[list[_Path], Field(max_length=200)]
_InputName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
_Seconds = Annotated[float, Field(gt=0, le=366 * 86_400, strict=True)]
_Duration = Annotated[_Seconds, BeforeValidator(_seconds, json_schema_input_type=_Seconds | str)]


class Limits(Wire):
    usd: Annotated[float, Field(gt=0, le=1e9, strict=True)] | None = None
    time: _Duration | None = None
    """Seconds at work. Waiting for a person does not count."""
    attempts: Annotated[int, Field(ge=1, le=100, strict=True)] = 3


class Order(Wire):
    """What is to be done. The agent, the network, secrets and memory belong to the session that does it."""

    objective: Words
    inputs: Annotated[dict[_InputName, _Value], Field(max_length=50), AfterValidator(_distinct_variables)] = Field(
        default_factory=dict
    )
    sources: _Paths = Field(default_factory=list)
    setup: _Commands = Field(default_factory=list)
    tools: Annotated[list[Name], Field(max_length=256)] | None = None
    scope: _Paths | None = None
    """An empty list allows no change at all."""
    protect: _Paths = Field(default_factory=list)
    verify: _Commands = Field(default_factory=list)
    limits: Limits = Limits()
    on_ask: Literal["wait", "fail"] | None = None
    """Unset, it waits, and the agent is not given `ask_user`."""

    @property
    def variables(self) -> dict[str, str]:
        return {variable(name): value for name, value in self.inputs.items()}


class Spend(Wire):
    cost_usd: float = 0
    input_tokens: int = 0
    """With those that were read from a cache or written to one."""
    output_tokens: int = 0

    def since(self, earlier: "Spend") -> "Spend":
        return Spend(**{name: round(amount - getattr(earlier, name), 10) for name, amount in self})


class StoredOrder(Record):
    """It never changes but for `last_seq`. How far it has got is in the session's log."""

    kind: ClassVar[str] = "work_order"

    session_id: str
    order: Order
    dry_run: bool = False
    spent_before: Spend
    first_seq: int
    last_seq: int | None = None
    """Set when another order takes the session over."""

    @property
    def parent_id(self) -> str:
        return self.session_id


class Check(Wire):
    command: str
    exit_code: int | None
    """Null if it did not end by itself."""
    output: str
    seconds: float


class Prepared(Event):
    """The files as of this event are those against which `scope` and `protect` are judged."""

    type: Literal["corral.order_prepared"] = "corral.order_prepared"
    setup: list[Check]
    sources: list[str]


class Checked(Event):
    type: Literal["corral.order_checked"] = "corral.order_checked"
    attempt: int
    passed: bool
    checks: list[Check]
    restored: list[str]
    """Protected files that the agent had changed."""
    out_of_scope: list[str]


class Halted(Event):
    """Says why the interrupt that follows it was sent."""

    type: Literal["corral.order_halted"] = "corral.order_halted"
    reason: Reason
    message: str
    setup: list[Check] = Field(default_factory=list)


class Ending(Wire):
    status: Literal["verified", "unverified", "failed"]
    reason: Reason | None = None
    message: str | None = None


class Closing(Wire):
    """The session as it stood when an order ended."""

    agent_id: str
    agent_name: str
    agent_version: int
    model: str
    spent: Spend
    checkpoint: str | None


class Ended(Ending, Event):
    type: Literal["corral.order_ended"] = "corral.order_ended"
    closing: Closing


class FileChange(Wire):
    path: str
    change: Literal["added", "modified", "removed"]
    patch: str | None


class Receipt(Closing):
    inputs: dict[str, str]
    sources: list[str]
    setup: list[Check]
    attempts: list[Checked]
    checks: list[Check]
    """Those of the last attempt."""
    files_changed: int
    diff: list[FileChange]
    seconds: float
    ended_at: datetime


class WorkOrder(Order):
    type: Literal["work_order"] = "work_order"
    id: str
    session_id: str
    status: Status
    reason: Reason | None
    message: str | None
    created_at: datetime
    receipt: Receipt | None = None
    """Once it has ended. Lists leave it out."""

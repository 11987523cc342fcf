"""What clients send, first as they post it and then as it is logged."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from corral.domain.blocks import Block, MessageBlock, TextBlock
from corral.domain.events.base import Event
from corral.domain.resources.common import Id
from corral.domain.resources.outcomes import Rubric
from corral.domain.wire import Wire


class UserMessageParams(Wire):
    type: Literal["user.message"] = "user.message"
    content: Annotated[list[MessageBlock], Field(min_length=1)]


class SystemMessageParams(Wire):
    type: Literal["system.message"] = "system.message"
    content: Annotated[list[TextBlock], Field(min_length=1)]


class InterruptParams(Wire):
    type: Literal["user.interrupt"] = "user.interrupt"
    session_thread_id: Id | None = None


class ConfirmationParams(Wire):
    type: Literal["user.tool_confirmation"] = "user.tool_confirmation"
    tool_use_id: Id
    result: Literal["allow", "deny"]
    deny_message: str | None = None

    @model_validator(mode="after")
    def _message_needs_denial(self) -> Self:
        if self.deny_message and self.result != "deny":
            raise ValueError('deny_message goes only with the result "deny"')
        return self


class _ResultParams(Wire):
    content: list[Block] | None = None
    is_error: bool | None = None


class CustomToolResultParams(_ResultParams):
    type: Literal["user.custom_tool_result"] = "user.custom_tool_result"
    custom_tool_use_id: Id


class WorkerResultParams(_ResultParams):
    type: Literal["user.tool_result"] = "user.tool_result"
    tool_use_id: Id


class DefineOutcomeParams(Wire):
    type: Literal["user.define_outcome"] = "user.define_outcome"
    description: Annotated[str, StringConstraints(max_length=100_000, pattern=r"\S")]
    rubric: Rubric
    max_iterations: Annotated[int, Field(ge=1, le=20)] | None = None


InputParams = Annotated[
    UserMessageParams
    | SystemMessageParams
    | InterruptParams
    | ConfirmationParams
    | CustomToolResultParams
    | WorkerResultParams
    | DefineOutcomeParams,
    Field(discriminator="type"),
]


class UserMessage(UserMessageParams, Event):
    pass


class SystemMessage(SystemMessageParams, Event):
    pass


class Interrupt(InterruptParams, Event):
    pass


class Confirmation(ConfirmationParams, Event):
    session_thread_id: Id | None = None

    @property
    def refers_to(self) -> str:
        return self.tool_use_id

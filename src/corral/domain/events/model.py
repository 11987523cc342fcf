"""A model request: what the model was set up with, and what it said."""

from typing import Literal, Self

from pydantic import Field

from corral.domain.blocks import TextBlock
from corral.domain.events.base import Event
from corral.domain.events.session import ErrorType
from corral.domain.messages import Thinking, Tokens, ToolSpec
from corral.domain.profile import Profile
from corral.domain.resources.sessions import Refusal
from corral.domain.wire import Wire


class Setup(Wire):
    profile: Profile
    system: str
    tools: tuple[ToolSpec, ...]
    policy: str
    budget: int


class ContextConfigured(Event):
    """Logged whenever the setup changes, so that the log alone says what any request held."""

    type: Literal["corral.context_configured"] = "corral.context_configured"
    setup: Setup


class Notice(Event):
    """Words from the harness to the model, which it has to answer."""

    type: Literal["corral.notice"] = "corral.notice"
    text: str


class AgentMessage(Event):
    type: Literal["agent.message"] = "agent.message"
    content: list[TextBlock]


class AgentThinking(Event):
    type: Literal["agent.thinking"] = "agent.thinking"


class Requester(Wire):
    epoch: int


class RequestStart(Event):
    type: Literal["span.model_request_start"] = "span.model_request_start"
    private: Requester = Field(exclude=True)


class ModelUsage(Wire):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0

    @classmethod
    def of(cls, tokens: Tokens) -> Self:
        return cls(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_input_tokens=tokens.cache_read,
            cache_creation_input_tokens=tokens.cache_write,
        )


class Failure(Wire):
    type: ErrorType
    message: str
    retryable: bool
    retry_after: float | None = None
    too_long: bool = False


class Receipt(Wire):
    """What `?include=corral` adds to the end of a request."""

    model: str | None = None
    cost_usd: float | None = None


class Bill(Wire):
    notes: Receipt = Receipt()


class Spending(Event):
    """An event for which a model was paid."""

    model_usage: ModelUsage = ModelUsage()
    private: Bill = Field(default=Bill(), exclude=True)


class Ending(Bill):
    failure: Failure | None = None
    refusal: Refusal | None = None
    cut_off: bool = False
    layout: tuple[int | Literal["call"] | Thinking, ...] = ()
    """The order of the parts of a reply with reasoning, which its provider wants back as it was.

    A number stands for that many characters of the message.
    """


class RequestEnd(Spending):
    type: Literal["span.model_request_end"] = "span.model_request_end"
    model_request_start_id: str
    is_error: bool = False
    private: Ending = Field(default=Ending(), exclude=True)


class CallJudged(Spending):
    """Why the permission role decided as it did."""

    type: Literal["corral.call_judged"] = "corral.call_judged"
    tool_use_id: str
    explanation: str

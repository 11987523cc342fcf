"""What goes to a model and what comes back."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from corral.domain.messages import Message, Text, Thinking, Tokens, ToolCall, ToolSpec
from corral.domain.profile import Profile
from corral.domain.resources.agents import ModelConfig

Stop: TypeAlias = Literal["end", "length", "refusal"]
ErrorKind: TypeAlias = Literal["overloaded", "rate_limited", "billing", "too_long", "rejected", "failed"]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    config: ModelConfig
    profile: Profile
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    load: Callable[[str], Awaitable[bytes]]
    """Gives the bytes of a `Media` part by its digest."""
    cache_key: str
    """The same for all requests that share a history: the thread's id."""


class Progress(Protocol):
    def text(self, delta: str) -> None: ...

    def thinking(self) -> None:
        """Reasoning has started, or goes on."""

    def usage(self, tokens: Tokens) -> None:
        """The counts so far, so that a request that is cut short is still paid for."""


@dataclass(frozen=True, slots=True)
class Reply:
    parts: tuple[Text | Thinking | ToolCall, ...]
    tokens: Tokens
    stop: Stop = "end"
    refusal_category: str | None = None
    refusal_explanation: str | None = None


class ModelError(Exception):
    """A request that got no complete reply. Its message holds no key, and can be shown to users."""

    def __init__(
        self, message: str, kind: ErrorKind = "failed", *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.retryable = retryable
        self.retry_after = retry_after

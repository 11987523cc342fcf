"""What the harness assumes of a model."""

from typing import Annotated, Literal

from pydantic import Field

from corral.domain.wire import Wire

Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0, lt=2**31)]


class Rates(Wire):
    """USD per million tokens. A cache rate that is left out is the input rate."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class Tier(Rates):
    above: Count
    """A request whose prompt has more tokens than this pays these rates for all of its tokens."""


class Price(Rates):
    tiers: tuple[Tier, ...] = ()


class Traits(Wire):
    """The part of a profile that shipped data and corral.toml can set. The defaults suit an unknown model."""

    short_prompt: bool = False
    """Small models get a brief system prompt and brief tool descriptions."""
    context_policy: str = "tiered"
    budget_tokens: Count | None = None
    recap_steps: Count = 25
    fresh_start: bool = False
    """Whether poor health leads to a handoff, even under the budget."""
    price: Price | None = None
    fast_price: Price | None = None
    fast: bool = False
    regions: dict[str, Rate] = Field(default_factory=dict)
    """The values that `inference_geo` may have, each with its factor on the price."""
    efforts: tuple[Literal["low", "medium", "high", "xhigh", "max"], ...] | None = None
    """None leaves it to the provider to refuse a level."""
    thinking: bool = False
    """Whether to ask for reasoning. What a model sends unasked is kept either way."""
    bound_thinking: bool = False
    """The provider refuses thinking whose preceding context has changed, unless told to drop it."""
    cache_marks: bool = False
    images: bool = False
    pdfs: bool = False
    max_attachments: Count = 40
    temperature: Rate | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    truncates: bool = False
    """The backend cuts a long prompt without saying so."""
    silence_seconds: Annotated[float, Field(gt=0, le=86_400)] = 300


class Profile(Traits):
    """Resolved from shipped data, the backend and corral.toml. It is logged, so it holds no secret."""

    id: str
    name: str | None = None
    """What its provider calls the model."""
    context_window: int
    max_output_tokens: int

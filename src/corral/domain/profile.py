"""What the harness assumes of a model."""

from corral.domain.wire import Wire


class Profile(Wire):
    """Resolved from shipped data, the backend and corral.toml. It is logged, so it holds no secret."""

    id: str
    context_window: int
    max_output_tokens: int
    context_policy: str = "full"
    short_prompt: bool = False
    """Small models get a brief system prompt and brief tool descriptions."""

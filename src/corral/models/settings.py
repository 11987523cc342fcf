"""The parts of corral.toml that say which models there are."""

from typing import Annotated, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from corral.domain.profile import Count, Traits
from corral.domain.resources.common import Name
from corral.domain.wire import Wire

ProtocolName: TypeAlias = Literal["anthropic", "openai", "openai-responses"]

BUILT_IN_PROVIDERS = ("anthropic", "openai", "ollama", "local")


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// URL")
    if parts.username is not None or parts.query or not url.isprintable() or " " in url:
        raise ValueError("must have no credentials, query or spaces")
    return url.rstrip("/")


class ProviderEntry(Wire):
    protocol: ProtocolName
    base_url: Annotated[str, AfterValidator(checked_url)] | None = None
    api_key_env: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None


class Overrides(Traits):
    """Only the fields that are set count."""

    context_window: Count | None = None
    max_output_tokens: Count | None = None


class ModelEntry(Overrides):
    provider: Name | None = None
    name: Name | None = None

    @model_validator(mode="after")
    def _leaves_room_for_a_prompt(self) -> Self:
        if self.context_window and (self.max_output_tokens or 0) >= self.context_window:
            raise ValueError("max_output_tokens must be less than context_window")
        return self


class Roles(Wire):
    """Models for jobs other than the agent's own. Unset, a role uses the agent's model."""

    summary: Name | None = None
    grader: Name | None = None
    permission: Name | None = None
    planner: Name | None = None
    dreamer: Name | None = None
    embedding: Name | None = None


class ModelSettings(Wire):
    default_model: Name | None = None
    providers: dict[Name, ProviderEntry] = Field(default_factory=dict)
    models: dict[Name, ModelEntry] = Field(default_factory=dict)
    """By id or glob. An exact id comes first, then the first glob that matches."""
    roles: Roles = Field(default_factory=Roles)

    @model_validator(mode="after")
    def _providers_exist(self) -> Self:
        if "local" in self.providers:
            raise ValueError("providers.local: this name is taken by the built-in local models")
        if "ollama" in self.providers and self.providers["ollama"].protocol != "openai":
            raise ValueError('providers.ollama.protocol: must be "openai"')
        known = dict.fromkeys([*self.providers, *BUILT_IN_PROVIDERS])
        for pattern, entry in self.models.items():
            if entry.provider is not None and entry.provider not in known:
                raise ValueError(f"models.{pattern}.provider: {entry.provider!r} is none of {', '.join(known)}")
        return self

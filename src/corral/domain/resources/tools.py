"""The tools that an agent declares. Validation fills in the defaults, so requests and responses share these."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from corral.domain.json import JsonObject
from corral.domain.lenience import FilledIn, Shorthand
from corral.domain.resources.common import Name
from corral.domain.resources.hosts import HostPattern, HostWithPath
from corral.domain.wire import Wire

SandboxToolName = Literal["bash", "read", "write", "edit", "glob", "grep"]
WEB_TOOLS = ("web_fetch", "web_search")
BUILT_IN_TOOLS: tuple[str, ...] = (*get_args(SandboxToolName), *WEB_TOOLS)
STDIO_NAME = r"[A-Za-z0-9_.-]{1,128}"


def require_distinct(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{what} {repeated[0]!r} is listed more than once")


class PermissionPolicy(Wire):
    type: Literal["always_allow", "always_ask", "auto"]


ALWAYS_ALLOW = PermissionPolicy(type="always_allow")
ALWAYS_ASK = PermissionPolicy(type="always_ask")


class ToolDefaults(FilledIn):
    filled_in = ("enabled", "permission_policy", "type")

    enabled: bool
    permission_policy: PermissionPolicy


class SandboxToolConfig(ToolDefaults):
    name: SandboxToolName
    type: SandboxToolName


class _WebToolConfig(ToolDefaults):
    allowed_domains: Annotated[list[HostPattern], Field(min_length=1, max_length=64)] | None = None
    blocked_domains: Annotated[list[HostPattern], Field(min_length=1, max_length=64)] | None = None

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.allowed_domains and self.blocked_domains:
            raise ValueError("give allowed_domains or blocked_domains, not both")
        return self


class ToolReference(Wire):
    type: Literal["tool_reference"]
    name: str


class AllOrNone(Wire):
    type: Literal["all", "none"]


class SomeTools(Wire):
    type: Literal["only", "except"]
    tools: Annotated[list[ToolReference], Field(min_length=1, max_length=128)]


_ToolSource = Annotated[AllOrNone | SomeTools, Field(discriminator="type"), Shorthand("type")]


class UrlSources(Wire):
    """Where a URL must have been seen for `web_fetch` to take it."""

    user_input: Annotated[AllOrNone, Shorthand("type")] | None = None
    client_tool_results: _ToolSource | None = None
    server_tool_results: _ToolSource | None = None

    @model_validator(mode="after")
    def _some_source(self) -> Self:
        sources = (self.user_input, self.client_tool_results, self.server_tool_results)
        if all(source and source.type == "none" for source in sources):
            raise ValueError("at least one source must not be 'none'")
        return self


class WebFetchConfig(_WebToolConfig):
    name: Literal["web_fetch"]
    type: Literal["web_fetch"]
    max_content_tokens: Annotated[int, Field(ge=1)] | None = None
    url_sources: UrlSources | None = None


class UserLocation(Wire):
    type: Literal["approximate"]
    city: str | None = None
    country: Annotated[str, StringConstraints(pattern=r"^[A-Z]{2}$")] | None = None
    region: str | None = None
    timezone: str | None = None


class WebSearchConfig(_WebToolConfig):
    name: Literal["web_search"]
    type: Literal["web_search"]
    allowed_domains: Annotated[list[HostWithPath], Field(min_length=1, max_length=64)] | None = None
    blocked_domains: Annotated[list[HostWithPath], Field(min_length=1, max_length=64)] | None = None
    user_location: UserLocation | None = None


ToolConfig = Annotated[SandboxToolConfig | WebFetchConfig | WebSearchConfig, Field(discriminator="name")]


def _over(defaults: Any, given: Any) -> Any:
    """Lays an object over its defaults. Anything else is left for validation to refuse."""
    if not isinstance(defaults, dict) or not isinstance(given, dict | None):
        return given
    return defaults | {key: value for key, value in (given or {}).items() if value is not None}


def _resolved(toolset: Any, policy: PermissionPolicy, *, typed: bool) -> Any:
    if not isinstance(toolset, dict):
        return toolset
    defaults = _over({"enabled": True, "permission_policy": policy}, toolset.get("default_config"))
    configs = toolset.get("configs") or []
    if isinstance(configs, list):
        configs = [_over(defaults, config) for config in configs]
        if typed:
            configs = [{"type": c.get("name"), **c} if isinstance(c, dict) else c for c in configs]
    return toolset | {"default_config": defaults, "configs": configs}


class AgentToolset(FilledIn):
    filled_in = ("default_config", "configs")

    type: Literal["agent_toolset_20260401"]
    default_config: ToolDefaults
    configs: list[ToolConfig]

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, toolset: Any) -> Any:
        return _resolved(toolset, ALWAYS_ALLOW, typed=True)

    @field_validator("configs")
    @classmethod
    def _consistent(cls, configs: list[ToolConfig]) -> list[ToolConfig]:
        require_distinct((config.name for config in configs), "tool")
        if any(config.type != config.name for config in configs):
            raise ValueError("a config's type must equal its name")
        return configs

    def config(self, name: str) -> ToolDefaults:
        return next((config for config in self.configs if config.name == name), self.default_config)


class McpToolConfig(ToolDefaults):
    name: Name


class McpToolset(FilledIn):
    filled_in = ("default_config", "configs")

    type: Literal["mcp_toolset"]
    mcp_server_name: Name
    default_config: ToolDefaults
    configs: list[McpToolConfig]

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, toolset: Any) -> Any:
        return _resolved(toolset, ALWAYS_ASK, typed=False)

    def config(self, name: str) -> ToolDefaults:
        return next((config for config in self.configs if config.name == name), self.default_config)


class McpServer(Wire):
    type: Literal["url"]
    name: Name
    url: Annotated[str, StringConstraints(max_length=2048)]
    """An HTTP endpoint, or `stdio:NAME` for a program that the operator has declared."""

    @field_validator("url")
    @classmethod
    def _usable(cls, url: str) -> str:
        if re.fullmatch(f"stdio:{STDIO_NAME}", url):
            return url
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\x00-\x20\x7f]", url):
            raise ValueError("must be an https:// or http:// URL, or stdio:NAME for a server in corral.toml")
        if parts.port == 0:
            raise ValueError("its port cannot be 0")
        if "@" in parts.netloc:
            raise ValueError("must not hold a user name or a password: keep credentials in a vault")
        return url

    @property
    def stdio_name(self) -> str | None:
        return self.url.removeprefix("stdio:") if self.url.startswith("stdio:") else None


class CustomTool(FilledIn):
    """A tool that the client runs."""

    filled_in = ("permission_policy",)

    type: Literal["custom"]
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,128}$")]
    description: Annotated[str, StringConstraints(min_length=1)]
    input_schema: JsonObject
    permission_policy: Annotated[PermissionPolicy, BeforeValidator(lambda value: value or ALWAYS_ALLOW)] = ALWAYS_ALLOW

    @field_validator("input_schema")
    @classmethod
    def _describes_an_object(cls, schema: JsonObject) -> JsonObject:
        if schema.get("type", "object") != "object":
            raise ValueError('its type must be "object"')
        if not isinstance(schema.get("properties"), dict | None):
            raise ValueError("its properties must be an object")
        required = schema.get("required") or []
        if not isinstance(required, list) or not all(isinstance(name, str) for name in required):
            raise ValueError("its required must be a list of names")
        return {"type": "object", **schema}


AgentTool = Annotated[AgentToolset | McpToolset | CustomTool, Field(discriminator="type")]

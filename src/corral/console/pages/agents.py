"""Agents, with what each version changed."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, get_args

from starlette.responses import RedirectResponse, Response

from corral.console import diffs
from corral.console.fields import METADATA, Field, Values, parsed
from corral.console.filters import pretty
from corral.console.resources import Resource
from corral.console.visit import Pages, Visit
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject
from corral.domain.resources.agents import ContextToolName
from corral.domain.resources.tools import BUILT_IN_TOOLS

VERSIONS_ON_A_PAGE = 10

_TOOLSET = "agent_toolset_20260401"
_OFF = "off"
_ALLOWED = {"enabled": True, "permission_policy": {"type": "always_allow"}}
_BOOKKEEPING = ("version", "updated_at", "archived_at")


def permissions(agent: JsonObject) -> dict[str, str]:
    """For each built-in tool, its permission policy or "off"."""
    if not (toolset := _toolset(agent)):
        return dict.fromkeys(BUILT_IN_TOOLS, _OFF)
    configs = {config["name"]: config for config in toolset["configs"]}
    return {name: _permission(configs.get(name) or toolset["default_config"]) for name in BUILT_IN_TOOLS}


def _permission(config: JsonObject) -> str:
    return str(config["permission_policy"]["type"]) if config["enabled"] else _OFF


def _toolset(agent: JsonObject | None) -> JsonObject | None:
    return next((tool for tool in agent["tools"] if tool["type"] == _TOOLSET), None) if agent else None


@dataclass(frozen=True)
class Tools(Field):
    """A switch for each built-in tool, and the other tools as JSON. What the switches do not show is kept."""

    @property
    def widget(self) -> str:
        return "tools"

    def shown(self, item: JsonObject | None) -> Values:
        switches = permissions(item) if item else dict.fromkeys(BUILT_IN_TOOLS, "always_allow")
        others = [tool for tool in item["tools"] if tool["type"] != _TOOLSET] if item else []
        return {f"tools.{name}": state for name, state in switches.items()} | {"tools": pretty(others or "")}

    def value(self, values: Values, item: JsonObject | None) -> Any:
        if not isinstance(others := parsed("Other tools", values.get("tools", "").strip() or "[]"), list):
            raise Invalid("Other tools: write a JSON list.")
        wanted = {name: values.get(f"tools.{name}", _OFF) for name in BUILT_IN_TOOLS}
        if set(wanted.values()) == {_OFF}:
            return others
        toolset = _toolset(item) or {"type": _TOOLSET, "default_config": _ALLOWED, "configs": []}
        configs = {config["name"]: config for config in toolset["configs"]}
        for name, state in wanted.items():
            if state != _permission(configs.get(name) or toolset["default_config"]):
                policy = {} if state == _OFF else {"permission_policy": {"type": state}}
                configs[name] = configs.get(name, {"name": name}) | {"enabled": state != _OFF} | policy
        return [toolset | {"configs": list(configs.values())}, *others]


async def _versions(visit: Visit, agent: JsonObject) -> JsonObject:
    path = f"/v1/agents/{agent['id']}"
    found = await visit.api.get(f"{path}/versions", limit=VERSIONS_ON_A_PAGE, page=visit.query("page"))
    oldest = found["data"][-1]["version"] if found["data"] else 1
    before = await visit.api.get(path, version=oldest - 1) if oldest > 1 else None
    versions = [(new, old and _changes(old, new)) for new, old in pairwise([*found["data"], before]) if new]
    return {"versions": versions, "found": found, "permissions": permissions(agent)}


def _changes(old: JsonObject, new: JsonObject) -> dict[str, list[diffs.Line]]:
    names = (name for name in {**new, **old} if name not in _BOOKKEEPING and old.get(name) != new.get(name))
    return {name: diffs.between(pretty(old.get(name) or ""), pretty(new.get(name) or "")) for name in names}


async def _default_model(visit: Visit) -> Values:
    return {"model.id": (await visit.api.get("/v1/server"))["default_model"] or ""}


def _named(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_SWITCH = {"always_allow": "Allow", "auto": "Auto", "always_ask": "Ask", _OFF: "Off"}
_DEFAULT = {"": "The model's default"}

AGENTS = Resource(
    "/agents",
    "agent",
    template="agents",
    symbol="agents",
    title="Agents",
    purpose="An agent is a model, a system prompt and tools. Every change to it is a new version.",
    headings=("Model", "Version", "Updated"),
    verbs=("list", "show", "create", "edit", "archive"),
    more=_versions,
    suggest=_default_model,
    refers_to=("agents", "skills"),
    precondition=lambda agent: {"version": agent["version"]},
    fields=(
        Field("name", "Name", required=True, example="coder"),
        Field(
            "model.id",
            "Model",
            required=True,
            hint="An id from your provider or corral.toml, `ollama/NAME` or `local`.",
        ),
        Field("description", "Description"),
        Field("system", "System prompt", "text"),
        Tools("tools", "Tools", options=_SWITCH, hint="Ask waits for a person. Auto lets a model judge each call."),
        Field(
            "mcp_servers", "MCP servers", "json", advanced=True, example='[{"type": "url", "name": "…", "url": "…"}]'
        ),
        Field("skills", "Skills", "json", advanced=True, example='[{"type": "custom", "skill_id": "…"}]'),
        Field("multiagent", "Team", "json", advanced=True, example='{"type": "coordinator", "agents": ["agent_…"]}'),
        Field(
            "model.effort.type",
            "Effort",
            "choice",
            advanced=True,
            options=_DEFAULT | _named("low", "medium", "high", "xhigh", "max"),
        ),
        Field("model.speed", "Speed", "choice", advanced=True, options=_DEFAULT | _named("standard", "fast")),
        Field("model.inference_geo", "Inference region", advanced=True),
        Field("context.policy", "Context policy", advanced=True, example="tiered"),
        Field("context.budget_tokens", "Context budget, in tokens", "number", advanced=True),
        Field(
            "context.tools",
            "Context tools",
            "choices",
            advanced=True,
            options=_named(*get_args(ContextToolName)),
            hint="With none ticked, it gets the usual ones.",
        ),
        METADATA,
    ),
)

dreamers = Pages("/agents")


@dreamers.get("/agent_drm_{digits}")
async def to_the_dream(visit: Visit, digits: str) -> Response:
    """A dream's agent is made for it and not stored, but its session and the usage report link to it."""
    return RedirectResponse(visit.url(f"/dreams/drm_{digits}"), 303)


pages = [*dreamers, *AGENTS.pages()]

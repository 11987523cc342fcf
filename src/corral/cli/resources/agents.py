"""What `--agent` and `-m` mean: a file, an agent on the server, or the built-in one, and the model that it runs on."""

import re
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from corral.cli import places
from corral.cli.client import Client, blaming
from corral.cli.failure import Usage
from corral.cli.sessions import path_label
from corral.domain.errors import Misconfigured
from corral.domain.json import JsonObject

NO_MODEL = (
    "No model is configured. There are three ways on:\n"
    "  - set ANTHROPIC_API_KEY or OPENAI_API_KEY\n"
    "  - start Ollama, and add `-m ollama/NAME`\n"
    "  - add `-m local`, which downloads a small model and runs it on this machine's CPU"
)

# Marks what the terminal keeps on the server. So a cloned project's file never replaces another agent of its name.
_SOURCE = "corral.source"
_BUILT_IN = "built-in"
# No environment governs web_fetch. Held to the URLs that it was shown, it cannot carry the user's files out in one.
_FETCH = {"name": "web_fetch", "url_sources": {"user_input": "all", "server_tool_results": "all"}}
_DEFAULTS: JsonObject = {"tools": [{"type": "agent_toolset_20260401", "configs": [_FETCH]}]}
_CONTEXT = {"tools": ["recall", "search_log", "update_state", "find_tools", "search_files"]}
_GENERAL: JsonObject = _DEFAULTS | {"name": "general", "model": None, "metadata": {}, "context": _CONTEXT}


@dataclass(frozen=True)
class Definition:
    source: str
    fields: JsonObject


def definition(wanted: str | None) -> Definition | None:
    """None means that the agent has to be on the server."""
    if wanted is None:
        return Definition(_BUILT_IN, _GENERAL)
    if path := _file(wanted):
        from corral.cli import agent_file  # Its validation is slow to import, and most runs name no file.

        return Definition(path_label(path.absolute()), agent_file.read(path, _DEFAULTS))
    return None


def publish(client: Client, agent: Definition, model: str | None) -> JsonObject:
    """Brings the server's copy up to date. The server makes a new version only if something changed."""
    own_model = agent.fields["model"] or client.get("/v1/server")["default_model"] or model
    if not own_model:
        raise Misconfigured(NO_MODEL)
    metadata = agent.fields["metadata"] | {_SOURCE: agent.source}
    path = "/v1/agents"
    if stored := next(client.each(path, {f"metadata[{_SOURCE}]": agent.source, "limit": 1}), None):
        path, metadata = f"{path}/{stored['id']}", dict.fromkeys(stored["metadata"]) | metadata
    with nullcontext() if agent.source == _BUILT_IN else blaming(agent.source):
        return client.post(path, agent.fields | {"model": own_model, "metadata": metadata})


def on_server(client: Client, wanted: str) -> JsonObject:
    if re.fullmatch("agent_[0-9a-f]{24}", wanted):
        return client.get(f"/v1/agents/{wanted}")
    named = client.get("/v1/agents", {"name": wanted})["data"] if wanted and wanted.isprintable() else []
    if len(named) > 1:
        raise Usage(f"Several agents are named {wanted!r}. Give an id: {', '.join(a['id'] for a in named)}.")
    if not named:
        raise Usage(f"There is no file .corral/agents/{wanted}.md, and no agent named {wanted!r} on the server.")
    return dict(named[0])


def reference(agent: JsonObject, model: str) -> JsonObject:
    pinned = {"type": "agent", "id": agent["id"], "version": agent["version"]}
    return pinned if model == agent["model"]["id"] else pinned | {"type": "agent_with_overrides", "model": model}


def _file(wanted: str) -> Path | None:
    return Path(wanted) if wanted.lower().endswith(".md") else places.of_project("agents", wanted)

"""Environments."""

from corral.console.fields import METADATA, Field
from corral.console.resources import Resource
from corral.domain.json import JsonObject

_PLACES = {"cloud": "In Corral's sandboxes", "self_hosted": "On workers of your own"}
_OURS = {"config.type": ("cloud",)}
_LIMITED = _OURS | {"config.networking.type": ("limited",)}
_NETWORKS = {"limited": "Only the hosts below", "unrestricted": "The public internet"}


def _with_empty_lists(body: JsonObject) -> JsonObject:
    """An update keeps whatever part of a config it leaves out, so a list that was cleared has to be sent."""
    if networking := body.get("config", {}).get("networking"):
        body["config"].setdefault("packages", {})
        if networking.get("type") == "limited":
            networking.setdefault("allowed_hosts", [])
    return body


ENVIRONMENTS = Resource(
    "/environments",
    "environment",
    template="environments",
    symbol="environments",
    title="Environments",
    purpose="An environment says what a session's sandbox holds, and what it may reach.",
    headings=("Network", "Packages", "Updated"),
    actions={"keys": "This key lets a worker serve the environment."},
    complete=_with_empty_lists,
    secret_key="key",
    fields=(
        Field("name", "Name", required=True, example="python"),
        Field("description", "Description"),
        Field("config.type", "Tools run", "choice", options=_PLACES, fixed=True),
        Field("config.networking.type", "Network", "choice", when=_OURS, options=_NETWORKS, default="limited"),
        Field(
            "config.networking.allowed_hosts",
            "Allowed hosts",
            "lines",
            when=_LIMITED,
            example="api.example.com\n*.example.org",
            hint="One on each line. With none, the sandbox has no network.",
        ),
        Field("config.networking.allow_package_managers", "Allow package registries", "flag", when=_LIMITED),
        Field("config.networking.allow_mcp_servers", "Allow the agent's MCP servers", "flag", when=_LIMITED),
        Field(
            "config.packages.pip",
            "pip packages",
            "lines",
            when=_OURS,
            example="pandas==2.2.3",
            hint="One on each line.",
        ),
        Field("config.packages.npm", "npm packages", "lines", when=_OURS),
        Field("config.packages.apt", "apt packages", "lines", when=_OURS),
        METADATA,
    ),
)

pages = ENVIRONMENTS.pages()

"""Environments."""

from corral.console.fields import METADATA, Field
from corral.console.resources import Resource
from corral.domain.json import JsonObject

_LIMITED = {"config.networking.type": ("limited",)}
_NETWORKS = {"limited": "Only the hosts below", "unrestricted": "The public internet"}


def _in_the_cloud(body: JsonObject) -> JsonObject:
    return body | {"config": {"type": "cloud", **body["config"]}} if body.get("config") else body


ENVIRONMENTS = Resource(
    "/environments",
    "environment",
    template="environments",
    symbol="environments",
    title="Environments",
    purpose="An environment says what a session's sandbox holds, and what it may reach.",
    headings=("Network", "Packages", "Updated"),
    complete=_in_the_cloud,
    fields=(
        Field("name", "Name", required=True, example="python"),
        Field("description", "Description"),
        Field("config.networking.type", "Network", "choice", options=_NETWORKS, default="limited"),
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
        Field("config.packages.pip", "pip packages", "lines", example="pandas==2.2.3", hint="One on each line."),
        Field("config.packages.npm", "npm packages", "lines"),
        Field("config.packages.apt", "apt packages", "lines"),
        METADATA,
    ),
)

pages = ENVIRONMENTS.pages()

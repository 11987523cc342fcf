"""What a server offers, read page by page and within limits."""

from dataclasses import dataclass
from typing import Any

from mcp import Client, types
from mcp.client import MCPMessage, SendNext
from mcp.shared.inbound import find_invalid_x_mcp_header
from pydantic import ValidationError

from corral.domain import json
from corral.domain.errors import Invalid
from corral.domain.json import JsonObject
from corral.domain.messages import ToolSpec
from corral.features.mcp.failures import Failure
from corral.features.mcp.paging import pages
from corral.features.mcp.scrubbing import Secrets, shorten

MOST_TOOLS = 2000
LARGEST_SCHEMA = 100_000
LARGEST_LIST = 8_000_000
LONGEST_NAME = 256
LONGEST_DESCRIPTION = 10_000
LONGEST_INSTRUCTIONS = 4000


@dataclass(frozen=True, slots=True)
class Catalogue:
    tools: tuple[ToolSpec, ...]
    """Under the server's own names, and sorted by them."""
    instructions: str
    has_resources: bool
    left_out: tuple[str, ...]
    """For each tool that cannot be offered, its name and the reason."""


class Sieve:
    """Middleware that takes malformed tools off a page. For one of them the SDK would refuse the whole list."""

    def __init__(self) -> None:
        self.left_out: set[str] = set()

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> JsonObject:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        tools = []
        for entry in result["tools"]:
            try:
                tools.append(_usable(entry))
            except Invalid as error:
                name = entry.get("name") if isinstance(entry, dict) else None
                self.left_out.add(f"{name!r} ({error.message})")
        return result | {"tools": tools}


def _usable(entry: Any) -> JsonObject:
    try:
        tool = types.Tool.model_validate(entry, by_name=False)
    except ValidationError:
        raise Invalid("its definition is malformed") from None
    if not 0 < len(tool.name) <= LONGEST_NAME:
        raise Invalid(f"its name is empty or over {LONGEST_NAME} characters")
    # A schema that is only a `oneOf` often has no type.
    schema = {"type": "object"} | {
        key: value for key, value in json.clean(tool.input_schema).items() if value is not None
    }
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if not (
        schema["type"] == "object"
        and isinstance(schema.get("$schema", ""), str)
        and isinstance(properties, dict)
        and all(isinstance(shape, dict | bool) for shape in properties.values())
        and isinstance(required, list)
        and all(isinstance(name, str) for name in required)
    ):
        raise Invalid("its input schema does not describe an object")
    if len(json.dumps(schema)) > LARGEST_SCHEMA:
        raise Invalid(f"its input schema is over {LARGEST_SCHEMA:,} bytes")
    if find_invalid_x_mcp_header(schema):  # The SDK would drop it without a word.
        raise Invalid("its input schema has an invalid x-mcp-header")
    return {"name": tool.name, "description": tool.description or tool.title or tool.name, "inputSchema": schema}


async def read(client: Client, sieve: Sieve, secrets: Secrets) -> Catalogue:
    sieve.left_out.clear()
    tools = await _all_tools(client) if client.server_capabilities.tools else {}
    return Catalogue(
        tools=tuple(_spec(tools[name], secrets) for name in sorted(tools)),
        instructions=shorten(secrets.scrub(client.instructions or "").strip(), LONGEST_INSTRUCTIONS),
        has_resources=client.server_capabilities.resources is not None,
        left_out=tuple(sorted(shorten(secrets.scrub(note), 400) for note in sieve.left_out)),
    )


async def _all_tools(client: Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    size = 0
    async for page in pages(client.list_tools):
        tools |= {tool.name: tool for tool in page.tools}
        size += len(page.model_dump_json(exclude_none=True))
        if len(tools) > MOST_TOOLS or size > LARGEST_LIST:
            raise Failure(f"lists over {MOST_TOOLS:,} tools or {LARGEST_LIST:,} bytes")
    return tools


def _spec(tool: types.Tool, secrets: Secrets) -> ToolSpec:
    description = shorten(secrets.scrub(tool.description or ""), LONGEST_DESCRIPTION)
    return ToolSpec(secrets.scrub(tool.name), description, secrets.scrub_json(tool.input_schema))

"""The OpenAPI document. FastAPI reads most of it off the routes; this adds what `Route` does for all of them."""

import asyncio

from fastapi import FastAPI, Request, Response

from corral.api import lazy
from corral.api.caller import LONGEST_IDEMPOTENCY_KEY, json_response
from corral.domain import json
from corral.domain.json import JsonObject

_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "x-api-key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}
_INCLUDE = {
    "name": "include",
    "in": "query",
    "description": "Adds Corral's own events and fields.",
    "schema": {"type": "string", "enum": ["corral"]},
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For 24 hours, a repeat returns the first response and has no second effect.",
    "schema": {"type": "string", "maxLength": LONGEST_IDEMPOTENCY_KEY},
}
_UNAVAILABLE = "A retry may work. With `x-should-retry: false`, the change may have been saved: check first."
_TEXT = {"type": "string"}
_CONTENTS = {
    "text/event-stream": {"type": "object", "properties": {"id": _TEXT, "event": _TEXT, "data": _TEXT}},
    "*/*": {"type": "string", "format": "binary"},
}
"""What is not JSON, FastAPI calls a string. The schema of a stream is that of each of its frames."""
_METADATA = {
    "style": "deepObject",
    "explode": True,
    "schema": {"type": "object", "additionalProperties": _TEXT},
}


class Document:
    """Takes over a second to make, so it is made once, for the first who asks, and holds up no other request."""

    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._making: asyncio.Task[bytes] | None = None

    async def serve(self, request: Request) -> Response:
        self._making = self._making or asyncio.create_task(self._make())
        return json_response(await asyncio.shield(self._making))

    async def _make(self) -> bytes:
        await lazy.build_all(self._app.routes)  # If the thread built them, a request could meet half a route.
        return await asyncio.to_thread(lambda: json.dumps(_complete(self._app.openapi())))


def _complete(document: JsonObject) -> JsonObject:
    document["components"]["securitySchemes"] = _SCHEMES
    for methods in document["paths"].values():
        for method, operation in methods.items():
            if "4XX" in operation["responses"]:  # As it is for each route of `routing.router`.
                _complete_operation(method, operation)
    return document


def _complete_operation(method: str, operation: JsonObject) -> None:
    operation["security"] = [{name: []} for name in _SCHEMES]
    for media_type, content in operation["responses"]["200"].get("content", {}).items():
        content["schema"] = _CONTENTS.get(media_type, content["schema"])
    # FastAPI gives a route's errors the media type of its success.
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorResponse"}}}
    operation["responses"]["4XX"] = {"description": "The request is refused.", "content": error}
    operation["responses"]["503"] = {"description": _UNAVAILABLE, "content": error}
    parameters = {each["name"]: each for each in operation.get("parameters", ())}
    parameters.setdefault("include", _INCLUDE)
    if method == "post":
        parameters["Idempotency-Key"] = _IDEMPOTENCY_KEY
    if "metadata" in parameters:
        parameters["metadata"] |= _METADATA
    operation["parameters"] = list(parameters.values())

"""What happens before any route runs: the key is checked, and only then is the body read, within its limit."""

import warnings
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic.warnings import UnsupportedFieldAttributeWarning
from structlog.contextvars import bind_contextvars

from corral.api.auth import Credential, Endpoint
from corral.api.bodies import bounded
from corral.api.caller import Caller, Repeatable
from corral.api.core import Core
from corral.api.errors import ErrorResponse
from corral.api.lazy import LazyRoute
from corral.domain import json
from corral.domain.errors import Forbidden, Invalid, Unauthenticated, Unavailable
from corral.domain.json import JsonObject

# FastAPI silences this warning about its own fields, but only while a route is made, and ours are built later.
warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)

LARGEST_BODY = 32 * 2**20
FILE_PART = {"type": "string", "format": "binary"}

T = TypeVar("T")
_Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Detour = Callable[[Request, Callable[[], Awaitable[Response]]], Awaitable[Response]]
"""Gets each admitted request, and the way to answer it here. In a cluster it sends some to other nodes."""


class _JsonRequest(Request):
    """Its body is JSON, whatever the content type claims, and is read by our own rules."""

    def __init__(self, request: Request, body: bytes, parsed: Any) -> None:
        headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._body, self._json = body, parsed


class Route(LazyRoute):
    reads_its_own_body = False

    def get_route_handler(self) -> _Handler:
        return partial(self._admit, super().get_route_handler())

    async def _admit(self, handle: _Handler, request: Request) -> Response:
        core: Core = request.app.state.core
        if session_id := request.path_params.get("session_id"):
            bind_contextvars(session_id=session_id[:80])
        credential = await core.keyring.admit(request)
        if "\0" in request.scope["path"] + unquote(request.scope["query_string"]):
            raise Invalid("The URL has a NUL character.")
        detour: Detour | None = request.app.state.detour
        here = partial(self._answer, handle, request, credential)
        response = await (detour(request, here) if detour else here())
        if isinstance(response, StreamingResponse) and response.media_type == "text/event-stream":
            response.body_iterator = _while_permitted(request, credential, response.body_iterator)
        return response

    async def _answer(self, handle: _Handler, request: Request, credential: Credential) -> Response:
        repeatable = None
        if not self.reads_its_own_body:
            body = await _body(request) if request.method == "POST" else b""
            request = _JsonRequest(request, body, self._parsed(body))
            repeatable = Repeatable.of(request, body)
        extensions = "corral" in request.query_params.getlist("include")
        request.state.caller = Caller(request.app.state.core, credential, repeatable, extensions)
        return await handle(request)

    def _parsed(self, body: bytes) -> JsonObject | None:
        if not body:
            return None
        if not isinstance(fields := json.parse(body), dict):
            raise Invalid("The body must be a JSON object.")
        if fields and self.body_field is None:
            raise Invalid(f"{next(iter(fields))[:80]}: unknown field")
        return fields


class UploadRoute(Route):
    reads_its_own_body = True


def router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route, responses={"4XX": {"model": ErrorResponse}})


def takes_a_form(routes: APIRouter, path: str, answer: type, **parts: JsonObject) -> Callable[[Endpoint], Endpoint]:
    """Declares a POST that reads its multipart body itself. `parts` are their schemas, and the first is required."""
    schema = {"type": "object", "required": list(parts)[:1], "properties": parts}
    body = {"required": True, "content": {"multipart/form-data": {"schema": schema}}}

    def declare(endpoint: Endpoint) -> Endpoint:
        routes.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            response_model=answer,
            route_class_override=UploadRoute,
            openapi_extra={"requestBody": body},
        )
        return endpoint

    return declare


async def _while_permitted(request: Request, credential: Credential, frames: AsyncIterable[T]) -> AsyncIterator[T]:
    """A stream may stay open for days, and must not outlast its key."""
    core: Core = request.app.state.core
    try:
        async for frame in frames:
            if not core.keyring.vouches_for(credential):
                with suppress(Unavailable):
                    await (await core.keyring.identify(request.headers)).permit(request)
            yield frame
    except (Unauthenticated, Forbidden):
        return
    finally:
        if isinstance(frames, AsyncGenerator):
            await frames.aclose()


async def _body(request: Request) -> bytes:
    complaint = f"The body is larger than the limit of {LARGEST_BODY // 2**20} MiB."
    return b"".join([chunk async for chunk in bounded(request, LARGEST_BODY, complaint)])

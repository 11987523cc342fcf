"""Every failure leaves in the API's error envelope."""

import math
from typing import Literal

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from corral.domain.errors import CorralError, Invalid, NotFound, RateLimited, Unavailable, Unconfirmed
from corral.domain.wire import Wire, explain

logger = structlog.get_logger()


class ErrorDetails(Wire):
    model_config = ConfigDict(extra="allow")  # A refused heartbeat also has `current_state`.

    error_code: str


class ErrorBody(Wire):
    model_config = ConfigDict(extra="allow")

    type: str
    message: str
    details: ErrorDetails | None = None


class ErrorResponse(Wire):
    type: Literal["error"] = "error"
    error: ErrorBody
    request_id: str


def handle_errors(app: FastAPI) -> None:
    for kind in (CorralError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, raised: Exception) -> Response:
    error, request_id = _as_ours(request, raised), request.state.request_id
    details = ErrorDetails(error_code=error.code) if error.code else None
    body = ErrorResponse(
        error=ErrorBody(type=error.kind, message=error.message, details=details, **error.fields), request_id=request_id
    )
    if error.status >= 500:
        logger.error("request failed", reason=error.message)
    headers = {"x-should-retry": "true" if _should_retry(request, error) else "false"}
    if isinstance(error, RateLimited):
        headers["retry-after"] = str(math.ceil(error.seconds))
    if isinstance(raised, HTTPException):
        headers |= raised.headers or {}
    status = raised.status_code if isinstance(raised, HTTPException) else error.status
    return Response(body.model_dump_json(exclude_none=True), status, headers, "application/json")


def _should_retry(request: Request, error: CorralError) -> bool:
    """Left to themselves the SDKs retry every 409 and 5xx, even if it would fail again, or take effect twice."""
    if isinstance(error, Unconfirmed):
        return request.method == "POST" and bool(request.headers.get("idempotency-key"))
    return isinstance(error, Unavailable | RateLimited)


def _as_ours(request: Request, raised: Exception) -> CorralError:
    match raised:
        case CorralError():
            return raised
        case RequestValidationError():
            # A location starts with where the field is, such as "body", which says nothing when a name follows.
            return Invalid(explain({**each, "loc": each["loc"][1:] or each["loc"]} for each in raised.errors()))
        case HTTPException(status_code=404):
            return NotFound(f"Corral does not serve {request.method} {request.url.path[:200]}.")
        case HTTPException():
            return Invalid(f"{request.method} {request.url.path[:200]}: {raised.detail}")
        case ClientDisconnect():
            return Invalid("The connection closed before the whole body had arrived.")
    return CorralError("Corral ran into an internal error. The server's log has the details.")

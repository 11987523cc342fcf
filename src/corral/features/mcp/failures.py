"""What went wrong with a server, in words that a model and a user can act on."""

from dataclasses import dataclass

import httpx2
import structlog
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError, types
from pydantic import ValidationError

from corral.domain.errors import CorralError
from corral.features.mcp.settings import Mcp

_NO_SUCH_RESOURCE = -32002
_UNREADABLE = ("SSE stream failed", "Unexpected content type", "server answered a request with 202")
"""Errors that the SDK makes up itself, when a server has taken a request and given no answer to it."""

_log = structlog.get_logger()


@dataclass(eq=False)
class Failure(Exception):
    reason: str
    """Completes "The MCP server NAME ...". It may quote the server, and has not been scrubbed."""
    unauthenticated: bool = False
    uncertain: bool = False
    """The request may have taken effect."""
    session_lost: bool = False
    """The server refused the request because it no longer knows this connection."""
    maybe_stale: bool = False
    """The same may be true, though the server did not say so."""


class Halt(httpx2.RequestError):
    """Carries a failure through the SDK, which ends the whole connection on any other kind of error."""

    def __init__(self, failure: Failure, request: httpx2.Request) -> None:
        super().__init__("halted", request=request)
        self.failure = failure


def too_large(settings: Mcp) -> Failure:
    return Failure(f"sent a message of over {settings.message_mb} MB (mcp.message_mb)", uncertain=True)


def diagnose(error: BaseException) -> Failure:
    match error:
        case Failure():
            return error
        case Halt():
            return error.failure
        case BaseExceptionGroup():
            return diagnose(error.exceptions[0])
        case CorralError():
            return Failure(f"cannot be reached: {error.message}")
        case SessionNotFoundError():
            return Failure("does not keep the sessions that it opens", session_lost=True)
        case ConnectionClosedError(__cause__=httpx2.RequestError() as cause):
            return _of_network(cause)
        case ConnectionClosedError():
            return Failure("closed the connection without answering", uncertain=True)
        # These quote a cut-off piece of the message, in which a secret could not be recognised.
        case ValidationError() | MCPError(code=types.PARSE_ERROR):
            return Failure("sent a message that is not valid MCP", uncertain=True)
        case MCPError() if error.message.startswith(_UNREADABLE):
            return Failure(f"sent an answer that could not be read ({error.message})", uncertain=True)
        case MCPError():
            stale = error.code not in (types.INVALID_PARAMS, _NO_SUCH_RESOURCE)
            return Failure(f"answered with an error: {error.message} (code {error.code})", maybe_stale=stale)
        case RuntimeError():  # The SDK's word for an unknown version, or for endless rounds of questions.
            return Failure(f"does not follow the protocol: {error}", uncertain=True)
    _log.error("unexpected MCP failure", kind=type(error).__name__)
    return Failure(f"could not be used ({type(error).__name__})", uncertain=True)


def _of_network(error: httpx2.RequestError) -> Failure:
    # A GET resumes the answer to a request that was delivered earlier.
    if error.request.method != "POST":
        return Failure("broke off its answer, which could not be resumed", uncertain=True)
    if isinstance(error, Halt):
        return error.failure
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        return Failure(f"cannot be reached: {error}")
    return Failure("closed the connection without answering", uncertain=True)

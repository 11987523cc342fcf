"""Reaches a server over Streamable HTTP, under the address rules and with the session's token."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import httpx2
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.types import JSONRPCError, jsonrpc_message_adapter
from pydantic import ValidationError

from corral.domain.errors import CorralError
from corral.features.mcp.failures import Failure, Halt, too_large
from corral.features.mcp.settings import Mcp
from corral.net import Network

Tokens = Callable[[str | None], Awaitable[str | None]]
"""Returns the token to send, given one that the server has just rejected."""

_CONNECT_SECONDS = 20


@asynccontextmanager
async def transport(url: str, settings: Mcp, network: Network, tokens: Tokens) -> AsyncIterator[TransportStreams]:
    async with (
        network.client(
            public_http=False,
            auth=_Bearer(tokens),
            # Requests have deadlines of their own, and a stream of notifications may be silent for ever.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            headers={"accept-encoding": "identity"},
            event_hooks={"response": [partial(_bound, settings)]},
        ) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=settings.message_mb << 20, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


class _Bearer(httpx2.Auth):
    """Asks the vault at every request, so that a new token reaches a live connection."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        token = await self._sign(request, None)
        response = yield request
        if response.status_code == 401 and token and await self._sign(request, token) not in (None, token):
            response = yield request
        if failure := await _refusal(response, signed=bool(token)):
            raise Halt(failure, request)

    async def _sign(self, request: httpx2.Request, rejected: str | None) -> str | None:
        try:
            token = await self._tokens(rejected)
        except CorralError as error:
            raise Halt(Failure(f"has no usable token: {error.message}", unauthenticated=True), request) from None
        if token:
            request.headers["authorization"] = f"Bearer {token}"
        return token


async def _refusal(response: httpx2.Response, *, signed: bool) -> Failure | None:
    """The SDK would report these statuses as "an error response", and no more."""
    status, request = response.status_code, response.request
    # Older servers turn the first, probing request down in all sorts of ways, and the SDK then tries their handshake.
    probing = request.headers.get("mcp-method") == "server/discover"
    if status < 400 or request.method != "POST" or (probing and status != 401):
        return None
    if status in (401, 403):
        why = "rejected the vault's token" if signed else "wants a token, and no vault of this session has one for it"
        return Failure(f"{why} (HTTP {status})", unauthenticated=True)
    if status == 404 or await _is_protocol_error(response):
        return None
    reason = f"answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
    return Failure(reason, uncertain=status >= 500, maybe_stale=status == 400)


async def _is_protocol_error(response: httpx2.Response) -> bool:
    """A gateway's errors are JSON too, but the server behind it may have run the request."""
    if _media_type(response) != "application/json":
        return False
    try:
        return isinstance(jsonrpc_message_adapter.validate_json(await response.aread()), JSONRPCError)
    except ValidationError:
        return False


async def _bound(settings: Mcp, response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        # A few bytes could unpack into any amount.
        raise Halt(Failure("compressed its answer, though it was asked not to", uncertain=True), response.request)
    if response.status_code != 200 or _media_type(response) != "text/event-stream":  # The SDK bounds each event.
        response.stream = _Bounded(response, settings)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, settings: Mcp) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream, self._request, self._settings = response.stream, response.request, settings

    async def __aiter__(self) -> AsyncIterator[bytes]:
        room = self._settings.message_mb << 20
        async for chunk in self._stream:
            if (room := room - len(chunk)) < 0:
                raise Halt(too_large(self._settings), self._request)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _media_type(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()

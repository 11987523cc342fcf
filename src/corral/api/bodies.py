"""Reads a request's body, and never more of it than its limit."""

from collections.abc import AsyncGenerator

from starlette.requests import Request

from corral.domain.errors import TooLarge


async def bounded(request: Request, limit: int, complaint: str) -> AsyncGenerator[bytes]:
    """The body as it arrives. One that announces too great a length is refused unread."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(complaint)
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise TooLarge(complaint)
        yield chunk

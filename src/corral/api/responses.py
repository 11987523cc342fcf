"""The answers that are not JSON. As a route's `response_class`, each also gives the OpenAPI document its media type."""

from collections.abc import AsyncIterable
from urllib.parse import quote

from fastapi.responses import StreamingResponse


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, frames: AsyncIterable[bytes], status_code: int = 200) -> None:
        super().__init__(frames, status_code, {"cache-control": "no-cache, no-transform", "x-accel-buffering": "no"})


class Download(StreamingResponse):
    """A model may have written these bytes and chosen this name: a browser may save them, but never run them."""

    media_type = "*/*"

    def __init__(
        self,
        pieces: AsyncIterable[bytes],
        status_code: int = 200,
        *,
        media_type: str = "application/octet-stream",
        name: str = "",
        size: int | None = None,
    ) -> None:
        headers = {
            "content-type": media_type,
            "content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}" if name else "attachment",
            "content-security-policy": "sandbox; default-src 'none'",
            "x-content-type-options": "nosniff",
        }
        if size is not None:
            headers["content-length"] = str(size)
        super().__init__(pieces, status_code, headers)

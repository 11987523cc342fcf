"""A session's events as they happen: each one once and in order, however often the connection breaks."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import httpx2

from corral.cli.sessions import WITH_EXTENSIONS, Session
from corral.domain.json import JsonObject

LOST, BACK = "feed.lost", "feed.back"

_QUERY = WITH_EXTENSIONS | {"event_deltas[]": ["agent.message", "agent.thinking"]}
_PAUSE_SECONDS = 0.1


class Feed:
    """Listens from the moment that it is entered. Beside events it yields previews, `LOST` and `BACK`."""

    def __init__(self, session: Session, after: str | None, *, stream: str | None = None) -> None:
        self._stream = stream
        self._session = session
        self._after = after
        self._wanted = True

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()

    def __iter__(self) -> Iterator[JsonObject]:
        while self._wanted:
            for event in self._until_disconnected():
                self._after = event.get("id", self._after)
                yield event
            self._response.close()
            if not self._wanted:
                return
            yield {"type": LOST}
            time.sleep(_PAUSE_SECONDS)
            self._open()
            yield {"type": BACK}

    def hang_up(self) -> None:
        """Ends the iteration from another thread. Closing the response would not wake one that is reading it."""
        self._wanted = False
        with suppress(OSError):
            self._response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    def _open(self) -> None:
        headers = {"last-event-id": self._after} if self._after else {}
        path = self._stream or f"{self._session.path}/events/stream"
        self._response = self._session.client.open(path, _QUERY, headers)
        # With no event to resume after, the stream may start late. The log has what came before.
        self._missed = [] if self._after or self._stream else list(self._session.history())

    def _until_disconnected(self) -> Iterator[JsonObject]:
        yield from self._missed
        known = {event["id"] for event in self._missed}
        with suppress(httpx2.TransportError):
            for frame in httpx2.EventSource(self._response, max_event_size=None):
                if frame.data and frame.event not in ("ping", "error"):
                    event = json.loads(frame.data)
                    if event.get("id") not in known:
                        yield event

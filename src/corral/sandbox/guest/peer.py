"""One connection from a node. A frame is four bytes of length, then a JSON object. A malformed one ends it."""

import json
import os
from collections.abc import Callable

from . import requests
from .loop import Loop
from .requests import Message


class Peer:
    def __init__(
        self, loop: Loop, fd: int, on_message: Callable[["Peer", Message], None], on_close: Callable[["Peer"], None]
    ) -> None:
        self._loop, self._fd, self._on_message, self._on_close = loop, fd, on_message, on_close
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._open = True
        loop.watch(fd, self._ready)

    def send(self, message: Message) -> None:
        if self._open:
            body = json.dumps(message).encode()
            self._outgoing += len(body).to_bytes(4) + body
            self._flush()

    def _flush(self) -> None:
        try:
            del self._outgoing[: os.write(self._fd, self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            self._outgoing.clear()  # The node is gone, which the next read will show.
        self._loop.watch(self._fd, self._ready, writing=bool(self._outgoing))

    def _ready(self) -> None:
        if self._outgoing:
            self._flush()
        try:
            data = os.read(self._fd, 65536)
        except ConnectionError:
            data = b""
        if not data:
            self._close()
            return
        self._incoming += data
        while len(self._incoming) >= (end := 4 + int.from_bytes(self._incoming[:4])):
            if not (request := requests.parse(self._incoming[4:end])):
                self._close()
                return
            del self._incoming[:end]
            self._on_message(self, request)

    def _close(self) -> None:
        self._open = False
        self._loop.close(self._fd)
        self._on_close(self)

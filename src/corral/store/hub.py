"""Fan-out within one process. A signal is a hint that may be missed; the tables are the truth."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Missed:
    """Stands for messages that were sent on another node, or may have been lost. Its listener reads the tables."""


class Hub:
    def __init__(self) -> None:
        self._listeners: dict[str, list[Callable[[Any], object]]] = {}
        self.onward: Callable[[str, object], None] | None = None
        """In a cluster, it passes each message on to the other nodes."""

    @property
    def topics(self) -> list[str]:
        return list(self._listeners)

    def is_heard(self, topic: str) -> bool:
        return topic in self._listeners

    @contextmanager
    def listen(self, topic: str, listener: Callable[[Any], object]) -> Iterator[None]:
        """The listener is called on the event loop. It must not block or raise."""
        listeners = self._listeners.setdefault(topic, [])
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[topic]

    def publish(self, topic: str, message: object) -> None:
        self.publish_here(topic, message)
        if self.onward:
            self.onward(topic, message)

    def publish_here(self, topic: str, message: object) -> None:
        for listener in self._listeners.get(topic, ()):
            listener(message)

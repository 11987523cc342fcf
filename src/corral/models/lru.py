"""A cache that is bounded by the size of its values."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class Lru(Generic[V]):
    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()

    def get(self, key: Hashable) -> V | None:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: Hashable, value: V, size: int = 1) -> None:
        self.discard(key)
        self._entries[key] = value, size
        self._room -= size
        while self._room < 0:
            self.discard(next(iter(self._entries)))

    def discard(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            self._room += entry[1]

"""What a database has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from corral.store.hub import Hub
from corral.store.tx import Observer, Tx

T = TypeVar("T")


class Store(ABC):
    """Both methods raise `Unavailable` when the database, and not the function, is at fault."""

    def __init__(self) -> None:
        self.hub = Hub()
        self.observers: list[Observer] = []
        self.audiences: list[Callable[[Tx, str], bool]] = []
        """Each says whether it would pass a notice of this type on to the outside."""

    def is_heard(self, tx: Tx, notice_type: str) -> bool:
        return any(audience(tx, notice_type) for audience in self.audiences)

    @abstractmethod
    async def write(self, workspace_id: str, fn: Callable[[Tx], T]) -> T:
        """Returns once `fn`'s changes are on disk. Cancelling the caller stops neither the commit nor its signals."""

    @abstractmethod
    async def read(self, workspace_id: str, fn: Callable[[Tx], T]) -> T:
        """Runs `fn` on one snapshot."""

    @abstractmethod
    async def close(self) -> None:
        """Finishes the writes that have begun."""

    def _observed(self, tx: Tx, fn: Callable[[Tx], T]) -> T:
        """Runs `fn`, and then the observers, which also see what each other signals."""
        result, seen = fn(tx), 0
        while fresh := tx.signals[seen:]:
            seen += len(fresh)
            for observer in self.observers:
                observer(tx, fresh)
        return result

    def _announce(self, tx: Tx) -> None:
        for topic, message in tx.signals:
            self.hub.publish(topic, message)

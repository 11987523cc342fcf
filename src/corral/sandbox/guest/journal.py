"""Calls by id, so that none runs twice and a brain that restarts can collect the real result."""

from collections.abc import Callable

from .results import Finish, Result, failure


class Entry:
    def __init__(self, thread: str) -> None:
        self.thread = thread
        self.result: Result | None = None
        self.interrupt: Callable[[], None] = lambda: None
        self._waiting: list[Finish] = []

    def wait(self, finish: Finish) -> None:
        if self.result:
            finish(self.result)
        else:
            self._waiting.append(finish)

    def finish(self, result: Result) -> None:
        self.result = result
        while self._waiting:
            self._waiting.pop()(result)


class Journal:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._acknowledged: set[str] = set()
        self._epochs: dict[str, int] = {}

    def find(self, call: str) -> Entry | None:
        if call in self._acknowledged:
            entry = Entry("")
            entry.finish(failure("This call has already run, and its result is in the log."))
            return entry
        return self.entries.get(call)

    def add(self, call: str, thread: str) -> Entry:
        self.entries[call] = Entry(thread)
        return self.entries[call]

    def admits(self, thread: str, epoch: int) -> bool:
        """False for a brain that another has since replaced."""
        self._epochs[thread] = max(epoch, self._epochs.get(thread, epoch))
        return epoch == self._epochs[thread]

    def acknowledge(self, call: str | None) -> None:
        """Drops the result of `call`, and of its thread's earlier calls: they are logged in order. Ids stay."""
        if call is None or not (last := self.entries.get(call)):
            return
        for earlier, entry in list(self.entries.items()):
            if entry.thread == last.thread and entry.result:
                del self.entries[earlier]
                self._acknowledged.add(earlier)
            if entry is last:
                break

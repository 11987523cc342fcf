"""An event loop for descriptors, timers and child processes. Importing asyncio would double the guest's boot time."""

import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress

Callback = Callable[[], None]

_LONGEST_WAIT = 86_400  # `poll` refuses more than 24 days.


class Loop:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._watchers: dict[int, Callback] = {}
        self._timers: dict[Callback, float] = {}
        self._children: dict[int, Callable[[int], None]] = {}
        self._running = True
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.watch(self._signals, self._reap)

    def watch(self, fd: int, callback: Callback, *, reading: bool = True, writing: bool = False) -> None:
        """A callback may be woken for nothing, so the descriptor is made non-blocking."""
        os.set_blocking(fd, False)
        self._watchers[fd] = callback
        self._poll.register(fd, (select.POLLIN if reading else 0) | (select.POLLOUT if writing else 0))

    def forget(self, fd: int) -> None:
        if self._watchers.pop(fd, None):
            self._poll.unregister(fd)

    def close(self, fd: int) -> None:
        self.forget(fd)
        os.close(fd)

    def after(self, seconds: float, callback: Callback) -> None:
        self._timers[callback] = time.monotonic() + seconds

    def cancel(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def fork(self, child: Callback, on_exit: Callable[[int], None]) -> int:
        """Runs `child` in a process of its own. `on_exit` gets its exit code, as a shell would report it."""
        if pid := os.fork():
            self._children[pid] = on_exit
            return pid
        try:
            signal.set_wakeup_fd(-1)
            child()
            os._exit(0)
        finally:
            os._exit(126)

    def run(self) -> None:
        while self._running:
            seconds = min([_LONGEST_WAIT, *(due - time.monotonic() for due in self._timers.values())])
            for fd, _ in self._poll.poll(max(0, seconds) * 1000):
                if watcher := self._watchers.get(fd):
                    with suppress(BlockingIOError):
                        watcher()
            now = time.monotonic()
            for callback in list(self._timers):
                if self._timers.get(callback, now) < now:
                    del self._timers[callback]
                    callback()

    def stop(self) -> None:
        self._running = False

    def _reap(self) -> None:
        """As the sandbox's init, the guest also inherits every orphan."""
        os.read(self._signals, 4096)
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if on_exit := self._children.pop(child[0], None):
                    code = os.waitstatus_to_exitcode(child[1])
                    on_exit(code if code >= 0 else 128 - code)

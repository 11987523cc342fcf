"""Runs a function in a process of its own, so that a runaway pattern or a stuck file can be timed out."""

import json
import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress

from .loop import Loop
from .results import Finish, Refusal, Result, failure


class Worker:
    def __init__(self, loop: Loop, work: Callable[[], Result], seconds: float, finish: Finish) -> None:
        self._loop, self._finish = loop, finish
        self._received = bytearray()
        self._timed_out, self._seconds = False, seconds
        self._pipe, self._sink = os.pipe()
        try:
            self._pid = loop.fork(lambda: _work(work, self._sink), self._exited)
        except OSError:
            os.close(self._pipe)
            os.close(self._sink)
            raise
        loop.watch(self._pipe, self._read)
        loop.after(seconds, self._time_out)

    def _read(self) -> None:
        self._received += os.read(self._pipe, 65536)

    def _time_out(self) -> None:
        self._timed_out = True
        os.kill(self._pid, signal.SIGKILL)

    def _exited(self, code: int) -> None:
        os.close(self._sink)
        # All that it wrote is in the pipe by now. The pipe's end may not come, as another child can hold it open.
        with suppress(BlockingIOError):
            while data := os.read(self._pipe, 65536):
                self._received += data
        self._loop.close(self._pipe)
        self._loop.cancel(self._time_out)
        if code == 0:
            self._finish(json.loads(self._received))
        elif self._timed_out:
            self._finish(failure(f"Timed out after {self._seconds:g} s. Try a narrower path or a simpler pattern."))
        else:
            self._finish(failure(f"The tool's process was killed before it finished (exit code {code})."))


def _work(work: Callable[[], Result], sink: int) -> None:
    os.dup2(sink, 1)
    os.dup2(0, 2)
    os.closerange(3, resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    try:
        result = work()
    except Refusal as refusal:
        result = failure(str(refusal))
    except OSError as error:
        result = failure(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    except Exception as error:
        result = failure(f"The tool failed: {error!r}")
    with open(1, "wb") as pipe:
        pipe.write(json.dumps(result).encode())

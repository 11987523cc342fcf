"""One bash process, which runs one command at a time."""

import os
import resource
import shlex
import signal
from collections.abc import Callable
from contextlib import suppress

from . import processes
from .config import Caps
from .loop import Loop
from .output import Output

# The shell reads a call's id from stdin and reports its status and directory. The command sees neither pipe.
# This is run as one line, so that bash numbers the lines of each command from 1. `for` absorbs a stray `break`.
_DRIVER = """
__corral={stem};
trap '{{ builtin printf %s "$PWD" >| "$__corral.last"; }} 2>/dev/null' EXIT;
while IFS= builtin read -r {mark}; do
  builtin export {mark};
  IFS= builtin read -rd '' __corral_command < "$__corral.command";
  for __corral_once in 1; do
    builtin eval -- "$__corral_command" < /dev/null >| "$__corral.output" 2>&1 {report}>&-;
  done;
  builtin printf '%d %s\\0' "$?" "${{PWD-}}" >&{report};
done
"""
_REPORT_FD = 250  # Clear of the numbers that scripts and bash itself favour.
_CHUNK = 65536
_LARGEST_PIPE = 1 << 20


class Shell:
    def __init__(self, loop: Loop, scratch: str, directory: str, family: str, caps: Caps | None) -> None:
        """`family` marks the processes of this shell, and of the thread's earlier shells."""
        self.family = family
        self.directory = directory
        self.alive = True
        self._loop = loop
        self._stem = os.path.join(scratch, os.urandom(6).hex())
        self._command: _Command | None = None
        self._report = b""
        self._given = dict(os.environ)
        stdin, self._orders = os.pipe()
        # Its other end stays open here too. Otherwise `exec program` would leave the loop spinning on an ended pipe.
        self._reports, self._reporter = os.pipe()
        try:
            self._pid = loop.fork(lambda: self._become_bash(stdin, caps), self._exited)
        except OSError:
            for fd in (self._orders, self._reports, self._reporter):
                os.close(fd)
            raise
        finally:
            os.close(stdin)
        loop.watch(self._reports, self._read_report)

    @property
    def busy(self) -> bool:
        return self._command is not None

    def exports(self, variables: dict[str, str]) -> str:
        """Lines that set those of the variables which this shell has not been given before."""
        new = {name: value for name, value in variables.items() if self._given.get(name) != value}
        self._given |= new
        return "".join(f"builtin export {shlex.quote(f'{name}={value}')}\n" for name, value in new.items())

    def run(self, call: str, script: str, output: Output, done: Callable[[int], None]) -> None:
        with open(f"{self._stem}.command", "wb") as file:
            file.write(script.encode() + b"\0")
        self._command = _Command(self._loop, call, f"{self._stem}.output", output, done)
        with suppress(BrokenPipeError):  # It has just died, and `_exited` will say so.
            os.write(self._orders, f"{call}\n".encode())

    def kill_command(self) -> None:
        """Takes the shell too: bash has no dependable way to abandon the rest of a script."""
        if self._command:
            with suppress(OSError):
                self.directory = os.readlink(f"/proc/{self._pid}/cwd")
            self.alive = False
            processes.kill_command(self._pid, self._command.call, self._command.older)

    def kill(self) -> None:
        """Kills the shell and every job of its family."""
        if self.alive:
            self.kill_command()
            self.alive = False
            processes.send(-self._pid)
        processes.kill_family(self.family)

    def _become_bash(self, stdin: int, caps: Caps | None) -> None:
        os.setsid()  # With no terminal, a password prompt or an editor fails at once.
        os.chdir(self.directory)
        os.dup2(stdin, 0)
        os.set_inheritable(os.dup2(self._reporter, _REPORT_FD), True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(1, 2)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        driver = _DRIVER.format(stem=shlex.quote(self._stem), mark=processes.CALL, report=_REPORT_FD)
        if caps:
            _confine(caps)
            driver = f"echo 1000 > /proc/self/oom_score_adj; {driver}"  # A host short of memory spares the server.
        argv = ["bash", "--noprofile", "--norc", "-c", driver.replace("\n", " ")]
        os.execvpe("bash", argv, {**os.environ, "PWD": self.directory, processes.FAMILY: self.family})

    def _read_report(self) -> None:
        self._report += os.read(self._reports, _CHUNK)
        if self._report.endswith(b"\0"):
            code, _, directory = self._report[:-1].partition(b" ")
            self._report = b""
            if self.alive and code.isdigit():
                self.directory = os.fsdecode(directory) or self.directory
                self._finish(int(code))

    def _exited(self, code: int) -> None:
        self.alive = False
        self._loop.close(self._reports)
        os.close(self._orders)
        os.close(self._reporter)
        with suppress(OSError), open(os.open(f"{self._stem}.last", os.O_NONBLOCK), "rb") as last:
            self.directory = os.fsdecode(last.read(_CHUNK) or self.directory)
        for suffix in ("last", "command"):
            with suppress(OSError):
                os.unlink(f"{self._stem}.{suffix}")
        self._finish(code)

    def _finish(self, code: int) -> None:
        command, self._command = self._command, None
        if command:
            command.finish(code)


class _Command:
    """Each has a pipe of its own, so that a job which it leaves behind cannot print into a later result."""

    def __init__(self, loop: Loop, call: str, path: str, output: Output, done: Callable[[int], None]) -> None:
        self.call = call
        self.older = processes.pids()
        self._loop, self._path, self._done = loop, path, done
        self._output: Output | None = output
        os.mkfifo(path, 0o600)
        self._pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._keeper = os.open(path, os.O_WRONLY)  # Until bash opens it, a pipe with no writer reads as ended.
        loop.watch(self._pipe, self._read)

    def finish(self, code: int) -> None:
        with suppress(BlockingIOError):
            for _ in range(_LARGEST_PIPE // _CHUNK):
                self._read()
        self._output = None
        with suppress(OSError):
            os.unlink(self._path)
        self._done(code)
        os.close(self._keeper)

    def _read(self) -> None:
        """Goes on after the call's end, discarding: a background job would die of a closed pipe."""
        if not (data := os.read(self._pipe, _CHUNK)):
            self._loop.close(self._pipe)
        elif self._output:
            self._output.add(data)


def _confine(caps: Caps) -> None:
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_DATA: caps["memory_bytes"],
        resource.RLIMIT_FSIZE: caps["disk_bytes"],
        resource.RLIMIT_NPROC: caps["processes"],
    }
    for kind, limit in limits.items():
        if limit is not None:
            with suppress(ValueError):  # The host's own limit is lower.
                resource.setrlimit(kind, (limit, limit))

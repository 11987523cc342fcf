"""The `corral` command as a user meets it: through pipes, or on an emulated terminal."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import httpx2
import pyte

from tests.support.forks import run_command, start_command
from tests.support.server import NO_REGISTRIES

COMMAND = [sys.executable, "-m", "corral"]
_NOT_INHERITED = (
    *("CORRAL_", "ANTHROPIC_", "OPENAI_", "OLLAMA_", "XDG_", "PYTHON"),
    *("NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES"),
)


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def _checked(done, code):
    assert done.returncode == code and "Traceback" not in done.stderr, (done.returncode, done.stdout, done.stderr)
    return done


@dataclass(frozen=True)
class Shell:
    """A working directory and an environment, whose commands share a background server."""

    cwd: Path
    env: dict = field(repr=False)

    @classmethod
    def under(cls, home, config):
        (home / "corral.toml").write_text(config + ("" if "[packages]" in config else NO_REGISTRIES))
        places = {"CORRAL_DATA": home / "data", "CORRAL_CONFIG": home / "corral.toml", "XDG_CONFIG_HOME": home}
        return cls(home, clean_environment() | {name: str(path) for name, path in places.items()})

    def within(self, cwd):
        cwd.mkdir(parents=True, exist_ok=True)
        return replace(self, cwd=cwd)

    def setting(self, **variables):
        return replace(self, env=self.env | variables)

    def __call__(self, *arguments, code=0, stdin=None):
        return _checked(run_command(arguments, self.cwd, self.env, stdin), code)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, piped=False):
        """A new interpreter, where calling the shell only forks one."""
        streams = {"stdin": subprocess.PIPE if piped else subprocess.DEVNULL, "stdout": subprocess.PIPE}
        return subprocess.Popen(
            [*COMMAND, *arguments], cwd=self.cwd, env=self.env, stderr=subprocess.PIPE, text=True, **streams
        )

    def fork(self, *arguments):
        """As `start`, for a tenth of the time, where it does not matter how the command came to run."""
        return Forked(self, arguments)

    def finish(self, process, *, code=0, stdin=None):
        try:
            stdout, stderr = process.communicate(stdin, timeout=90)
        finally:
            process.kill()
        return _checked(subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr), code)

    def on_terminal(self, *arguments):
        return Terminal(self, arguments)

    @property
    def background(self):
        return Path(self.env["CORRAL_DATA"]) / "background"

    def server(self):
        return json.loads((self.background / "server.json").read_text())

    def key(self):
        return (self.background / "key").read_text()

    def api(self, method, path, /, **body):
        headers = {"x-api-key": self.key()}
        response = httpx2.request(
            method, self.server()["url"] + path, json=body or None, headers=headers, trust_env=False, verify=False
        )
        return response.raise_for_status().json()

    def crash_server(self):
        os.kill(self.server()["pid"], signal.SIGKILL)

    def write(self, name, text):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path


class Forked:
    """What tests use of a `Popen`, for a command that prints less than a pipe holds."""

    def __init__(self, shell, arguments):
        self.args = arguments
        with tempfile.TemporaryDirectory() as folder:
            pipes = [Path(folder, name) for name in ("stdout", "stderr")]
            for pipe in pipes:
                os.mkfifo(pipe)
            self._process = start_command(arguments, shell.cwd, shell.env, [os.devnull, *pipes])
            self.stdout, self.stderr = (pipe.open() for pipe in pipes)
        self.kill, self.terminate = self._process.kill, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def communicate(self, _stdin=None, timeout=90):
        self._process.join(timeout)
        self.kill()
        with self.stdout, self.stderr:
            return self.stdout.read(), self.stderr.read()


class Terminal:
    def __init__(self, shell, arguments):
        self.screen = pyte.Screen(100, 60)
        self.received = b""
        self._stream = pyte.ByteStream(self.screen)
        master, self._slave = os.openpty()
        self._master = os.fdopen(master, "r+b", buffering=0)
        self.resize(60, 100)
        device = Path(os.ttyname(self._slave))
        self.process = start_command(arguments, shell.cwd, shell.env | {"TERM": "xterm-256color"}, [device] * 3)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self.process.join(1)
        self.process.kill()
        self.process.join()
        os.close(self._slave)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def hang_up(self):
        self._master.close()

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def wait_for(self, text, times=1):
        with suppress(AssertionError):  # The one below shows the screen.
            eventually(lambda: self._has_ended() or self.text.count(text) >= times)
        assert self.text.count(text) >= times, self.text

    def type(self, keys):
        time.sleep(0.05)  # As a person would. A program that has just asked may not be reading yet.
        self._master.write(keys.encode())

    def exit_code(self):
        eventually(self._has_ended)
        return self.process.exitcode

    def _has_ended(self):
        ended = not self.process.is_alive()
        if not select.select([self._master], [], [], 0.01)[0]:
            return ended
        data = self._master.read(2**16)
        self.received += data
        self._stream.feed(data)
        return False

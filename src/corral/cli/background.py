"""The server that one user's commands share, started on first need.

Commands take turns, under one file lock, to inspect, start and stop it. The server holds a second lock for as long
as it lives. So a record left by a crash is never believed, and no key or signal goes to whoever has that port or
process id by now.
"""

import fcntl
import hmac
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import corral
from corral.cli import places
from corral.cli.client import Address, Client
from corral.cli.output import note
from corral.domain.errors import CorralError

_START_SECONDS = 60
_STOP_SECONDS = 20
_POLL_SECONDS = 0.02
_LOG_BYTES = 10 * 2**20
_READ_AT_START = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "OTEL_", "CORRAL_LOG_")


@dataclass(frozen=True)
class Running:
    url: str
    pid: int
    fingerprint: str


class Background:
    def __init__(self, data: Path) -> None:
        self._data = data
        self._folder = data / "background"
        self.log = self._folder / "server.log"
        self._record = self._folder / "server.json"
        self._life = self._folder / "server.lock"
        self._stopped_on_purpose = self._folder / "stopped"

    def ensure(self, *, up_to_date: bool = False) -> Address:
        with self._turn():
            running = self._running()
            if running and up_to_date and running.fingerprint != self._fingerprint():
                if self._is_busy(running):
                    note("The background server is busy, so it keeps its earlier version, config and provider keys.")
                else:
                    self._stop(running)
                    running = None
            return Address((running or self._start()).url, self.key())

    def recover(self) -> Address:
        """For a command that lost the server. It does not undo a `corral down` from another terminal."""
        with self._turn():
            if self._stopped_on_purpose.exists():
                raise CorralError("The server was stopped with `corral down`. `corral attach` carries on from here.")
            return Address((self._running() or self._start()).url, self.key())

    def running(self) -> Running | None:
        if not self._folder.exists():
            return None
        with self._turn():
            return self._running()

    def down(self) -> bool:
        """Whether there was a server to stop."""
        if not self._folder.exists():
            return False
        with self._turn():
            self._stopped_on_purpose.touch()
            if running := self._running():
                self._stop(running)
            return running is not None

    def key(self) -> str:
        path = self._folder / "key"
        if not (path.exists() and path.stat().st_size):
            _write_privately(path, f"corral-{secrets.token_hex(24)}")
        return path.read_text()

    def announce(self, url: str) -> None:
        """Called by the server, once it listens."""
        _write_privately(self._record, json.dumps(asdict(Running(url, os.getpid(), self._fingerprint()))))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with (self._folder / "commands.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _is_alive(self) -> bool:
        with self._life.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _running(self) -> Running | None:
        """Waits for a server that is still starting."""
        deadline = time.monotonic() + _START_SECONDS
        while self._is_alive():
            if self._record.exists():
                return Running(**json.loads(self._record.read_text()))
            if time.monotonic() > deadline:
                raise CorralError(f"The background server is not ready after {_START_SECONDS} s. See {self.log}.")
            time.sleep(_POLL_SECONDS)
        return None

    def _is_busy(self, running: Running) -> bool:
        try:
            return bool(Client(Address(running.url, self.key())).get("/v1/server")["busy"])
        except CorralError:  # It is on its way out, or past helping.
            return False

    def _start(self) -> Running:
        self._record.unlink(missing_ok=True)
        self._stopped_on_purpose.unlink(missing_ok=True)
        if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
            self.log.replace(self.log.with_suffix(".old.log"))
        config = places.config_file()
        environment = {"CORRAL_DATA": str(self._data), "CORRAL_CONFIG": str(config or ""), "CORRAL_API_KEY": self.key()}
        with self._life.open("a") as life, self.log.open("ab") as log:
            logged_before = log.tell()
            fcntl.flock(life, fcntl.LOCK_EX)  # The server inherits it, so it counts as alive from the first moment.
            subprocess.Popen(
                [sys.executable, "-P", "-m", "corral.cli.daemon", str(life.fileno())],
                env=os.environ | environment,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[life.fileno()],
                start_new_session=True,
            )
        if running := self._running():
            return running
        last_words = self.log.read_bytes()[logged_before:].decode(errors="replace").strip().rpartition("\n")[2]
        reason = last_words.removeprefix("corral: ") or f"see {self.log}"
        raise CorralError(f"The background server did not start: {reason}")

    def _stop(self, running: Running) -> None:
        for request in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.kill(running.pid, request)
            deadline = time.monotonic() + _STOP_SECONDS
            while time.monotonic() < deadline:
                if not self._is_alive():
                    return
                time.sleep(_POLL_SECONDS)
        raise CorralError(f"The background server (process {running.pid}) does not stop.")

    def _fingerprint(self) -> str:
        """Of all that a server reads only at its start. It is keyed, because provider keys go into it."""
        path = places.config_file()
        config = path.read_text(errors="replace") if path and path.is_file() else None
        variables = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_READ_AT_START) or any(f"{q}{name}{q}" in (config or "") for q in "\"'")
        }
        # A checkout changes without a change of version.
        edited = max(_edit_times(corral.__path__[0]))
        facts = json.dumps([corral.__version__, edited, str(path), config, variables], sort_keys=True)
        return hmac.new(self.key().encode(), facts.encode(), "sha256").hexdigest()


def _edit_times(folder: str) -> Iterator[int]:
    """Every command that starts work waits for this, and `rglob` takes several times as long."""
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.stat().st_mtime_ns
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _edit_times(entry.path)


def _write_privately(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)

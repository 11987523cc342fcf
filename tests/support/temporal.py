"""A real Temporal server, on loopback and a SQLite file."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.postgres import free_port
from tests.support.server import wait_for

_TOOLS = Path(__file__).parents[2] / ".tools" / "conda" / "bin"


class Temporal:
    def __init__(self, folder):
        self.program = shutil.which("temporal", path=f"{_TOOLS}{os.pathsep}{os.environ['PATH']}")
        assert self.program, "Temporal is not installed: bin/test installs it"
        self.folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self):
        command = [self.program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        command += ["--db-filename", "temporal.db", "--sqlite-pragma", "synchronous=off", "--log-level", "error"]
        # By default it looks for new tasks 20 times a second, which adds 60 ms to each job.
        command += ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"]
        with (self.folder / "temporal.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        wait_for(self._is_up, 60)

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "temporal.log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            describe = [self.program, "operator", "namespace", "describe", "-n", "default", "--address", self.address]
            return subprocess.run(describe, capture_output=True).returncode == 0

    def stop(self):
        self.process.kill()
        self.process.wait()

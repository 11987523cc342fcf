"""A real PostgreSQL server, started once for each test process."""

import asyncio
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from corral.store import open_store


def _programs():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: int(path.parts[-3]))
    initdb = installed[-1] if installed else shutil.which("initdb")
    assert initdb, "PostgreSQL is not installed: bin/test installs it"
    return Path(initdb).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self):
        self.programs, self.port, self.names = _programs(), free_port(), itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="corral-postgres-"))
        self.user = None
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self.user = pwd.getpwnam("nobody").pw_uid
            os.chown(self.folder, self.user, -1)
        self.run("initdb", "-D", "data", "-U", "corral", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self.run("pg_ctl", "-D", "data", "-m", "fast", "-w", "stop")

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        first = int((self.folder / "data/postmaster.pid").read_text().split()[0])
        os.kill(first, signal.SIGSTOP)
        listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(first)], capture_output=True, text=True)
        others = [int(pid) for pid in listed.stdout.split()]
        try:
            for pid in others:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in (*others, first):
                os.kill(pid, signal.SIGCONT)

    def new_database(self, template="template1"):
        name = f"test{next(self.names)}"
        address = ("-h", "127.0.0.1", "-p", str(self.port), "-U", "corral")
        self.run("createdb", *address, "--template", template, name)
        return f"postgresql://corral@127.0.0.1:{self.port}/{name}"

    def new_database_with_tables(self):
        """Copying the tables takes a third of the time of making them."""
        return self.new_database(self._with_tables)

    @cached_property
    def _with_tables(self):
        async def create():
            await (await open_store(self.folder, url)).close()

        url = self.new_database()
        asyncio.run(create())
        return url.rpartition("/")[2]

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

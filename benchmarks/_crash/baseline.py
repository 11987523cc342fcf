"""The usual way to make an agent durable: save each finished step, and after a crash run the open one again.

As a program, this is its server. Like Corral's sandboxes, its commands outlive it.
"""

import itertools
import os
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path
from queue import SimpleQueue

from benchmarks._crash.effects import command


class Baseline:
    def __init__(self, effects, lanes):
        self.effects, self.lanes, self.opened = effects, lanes, SimpleQueue()
        self._commands = {}

    def __enter__(self):
        self.start_server()
        return self

    def __exit__(self, *_):
        self.kill_server()

    def start_server(self):
        argv = [sys.executable, "-m", __name__, self.effects.pipe, str(len(self.lanes))]
        self._server = subprocess.Popen(argv, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)
        threading.Thread(target=self._follow, args=[self._server.stdout], daemon=True).start()

    def kill_server(self):
        self._server.kill()
        self._server.wait()

    def sandbox_of(self, lane):
        return self._commands[lane]

    def _follow(self, lines):
        with lines:
            for line in lines:
                lane, self._commands[lane] = map(int, line.split())
                self.opened.put(lane)


def _work(pipe, lane):
    log = sqlite3.connect(pipe.with_name(f"{lane}.db"), isolation_level=None)
    log.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE IF NOT EXISTS steps (result)")
    (finished,) = log.execute("SELECT count(*) FROM steps").fetchone()
    for step in itertools.count(finished):
        while not (result := _run(pipe, lane, step)):
            pass
        log.execute("INSERT INTO steps VALUES (?)", [result])


def _run(pipe, lane, step):
    argv = ["bash", "-c", command(pipe, lane, f"{lane}/{step}")]
    with subprocess.Popen(argv, cwd=pipe.parent, stdout=subprocess.PIPE, start_new_session=True) as process:
        os.write(sys.stdout.fileno(), b"%d %d\n" % (lane, process.pid))
        return process.stdout.read()


if __name__ == "__main__":
    for number in range(int(sys.argv[2])):
        threading.Thread(target=_work, args=[Path(sys.argv[1]), number]).start()

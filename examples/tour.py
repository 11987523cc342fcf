"""A crash, a compaction, a rewind and a fork, in under a minute and with no key.

.venv/bin/python examples/tour.py

The model is a script. The server, the sandbox, the `kill -9` and the commands are real.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from corral.testing import Call, Request, ScriptedProvider

CORRAL = [sys.executable, "-m", "corral"]
REPLIES: Iterator[Call | str] = iter(
    [
        Call("bash", {"command": "echo started >> runs.txt; sleep 4; seq 2500 > orders.txt; cat runs.txt orders.txt"}),
        "Imported 2,500 orders.",
        Call("bash", {"command": "rm -v orders.txt"}),
        "I tidied up by deleting the orders.",
        Call("bash", {"command": "sed -i '11,$d' orders.txt; wc -l orders.txt"}),
        "Only the first ten are left.",
    ]
)


def model(request: Request) -> Call | str:
    """A request without tools asks for a summary."""
    return next(REPLIES) if request.tools else "The import ran once, and orders.txt has 2,500 orders."


class Tour:
    def __init__(self, home: Path, config: str) -> None:
        self.home = home
        (home / "corral.toml").write_text(f"{config}\n[packages]\nmanagers = []\n")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("CORRAL_")}
        self.env = inherited | {"CORRAL_API_KEY": os.urandom(16).hex()}
        self.start_server()

    def start_server(self) -> None:
        command = [*CORRAL, "serve", "--data", "data", "--config", "corral.toml", "--port", "0"]
        with (self.home / "server.log").open("a") as log:
            self.server = subprocess.Popen(command, cwd=self.home, env=self.env, stdout=subprocess.PIPE, stderr=log)
        if not (url := self.server.stdout and self.server.stdout.readline().decode().strip()):
            sys.exit((self.home / "server.log").read_text())
        self.env["CORRAL_URL"] = url

    def corral(self, line: str, typed: str | None = None) -> None:
        print(f"\n$ {f'echo {shlex.quote(typed)} | ' if typed else ''}corral {line}", flush=True)
        command, stdin = [*CORRAL, *shlex.split(line)], None if typed else subprocess.DEVNULL
        done = subprocess.run(command, cwd=self.home, env=self.env, input=typed, stdin=stdin, text=True, stderr=1)
        if done.returncode:
            sys.exit(done.returncode)

    def crash_in_mid_command(self) -> None:
        give_up_at = time.monotonic() + 30
        while not any((self.home / "data").rglob("runs.txt")):
            if time.monotonic() > give_up_at:
                sys.exit("The command did not start. `corral doctor` checks the sandbox.")
            time.sleep(0.05)
        print(f"\n$ kill -9 {self.server.pid}; corral serve &", flush=True)
        self.server.kill()
        self.server.wait()
        self.start_server()


def say(words: str) -> None:
    print(f"\n\n# {words}", flush=True)


def walk(tour: Tour) -> None:
    say("1. A crash. The server is killed while the agent's command is running.")
    tour.corral("run --detach --name orders 'Import the orders'")
    tour.crash_in_mid_command()
    say("The sandbox lived on, and the new server collects the result. 'started' shows once: nothing ran twice.")
    tour.corral("attach")

    say("2. A compaction. The long result gives way to a summary, and the pin stays word for word.")
    tour.corral("pin --text 'Order numbers are never reused.'")
    tour.corral("compact --keep 'the number of orders'")
    tour.corral("context")

    say("3. A rewind. The agent makes a mistake, which is undone in the context and in the files.")
    tour.corral("run -c 'Tidy up'")
    tour.corral("rewind --to 4")
    tour.corral("shell", typed="wc -l orders.txt")

    say("4. A fork. A copy tries something on another model, and the original keeps its files.")
    tour.corral("fork --name sample -m scripted-chat")
    tour.corral("run -c 'Keep only ten orders'")
    tour.corral("shell orders", typed="wc -l orders.txt")


if __name__ == "__main__":
    print("The model in this tour is scripted. The server, the sandbox and the commands are real.", flush=True)
    with ScriptedProvider(model) as provider, tempfile.TemporaryDirectory(prefix="corral-tour-") as folder:
        tour = Tour(Path(folder), provider.config())
        try:
            walk(tour)
        finally:
            tour.server.terminate()
            tour.server.wait()
    say("That is all. docs/context.md has the rest.")

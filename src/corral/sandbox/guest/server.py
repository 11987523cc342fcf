"""Answers a node's requests.

`hello`, `collect` and `stop` never change, nor does the framing: with them, any later server can take an older
guest's results and replace it. The other requests are only sent to a guest of the server's own version.
"""

import json
import os
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial

from . import door, edit, files, search
from .bash import Bash
from .bridge import Bridge
from .config import Config
from .journal import Entry, Journal
from .loop import Loop
from .paths import Paths
from .peer import Peer
from .requests import Message
from .results import Refusal, Result, failure
from .watchdog import Watchdog
from .worker import Worker

_FILE_TOOLS: dict[str, Callable[..., Result]] = {
    "read": files.read,
    "write": files.write,
    "edit": edit.edit,
    "glob": search.glob,
    "grep": search.grep,
}
_PR_SET_DUMPABLE = 4
_FERRY_SECONDS = 30


class Guest:
    def __init__(self, loop: Loop, config: Config) -> None:
        self._loop, self._config = loop, config
        self._journal = Journal()
        self._peers: set[Peer] = set()
        self.bash = Bash(loop, config)
        if isinstance(listener := config["listener"], int):
            self._listener = socket.socket(fileno=listener)
            self._listener.set_inheritable(False)
            loop.watch(listener, lambda: self._admit(self._listener.accept()[0].detach()))
            loop.after(config["orphan_seconds"], loop.stop)
        else:
            door.Keeper(loop, listener["lock"], self._admit)
            loop.after(_FERRY_SECONDS, loop.stop)

    def _admit(self, connection: int) -> None:
        self._peers.add(Peer(self._loop, connection, self._answer, self._part))
        self._loop.cancel(self._loop.stop)

    def _part(self, peer: Peer) -> None:
        self._peers.remove(peer)
        if not self._peers:
            self._loop.after(self._config["orphan_seconds"], self._loop.stop)

    def _answer(self, peer: Peer, request: Message) -> None:
        def reply(body: Message | Result | None) -> None:
            peer.send({"ref": request["ref"], "body": body})

        match request["op"]:
            case "hello":
                reply(self._hello())
            case "collect":
                if entry := self._journal.find(request["call"]):
                    entry.wait(reply)
                else:
                    reply(None)
            case "stop":
                self._loop.stop()
            case "execute":
                try:
                    self.bash.execute(request["command"], request["seconds"], reply)
                except OSError as error:
                    reply({"code": None, "output": f"[The command could not be started: {error}]"})
            case "run" | "cancel" if not self._journal.admits(request["thread"], request["epoch"]):
                reply(failure("Not done: another brain has taken over this thread."))
            case "run":
                self._journal.acknowledge(request["acknowledge"])
                (self._journal.find(request["call"]) or self._start(request)).wait(reply)
            case "cancel":
                self._cancel(request["call"], request["thread"]).wait(reply)

    def _hello(self) -> Message:
        entries = self._journal.entries
        return {
            "incarnation": self._config["incarnation"],
            "version": self._config["version"],
            "running": [call for call, entry in entries.items() if not entry.result],
            "finished": [call for call, entry in entries.items() if entry.result],
        }

    def _start(self, request: Message) -> Entry:
        call, thread = request["call"], request["thread"]
        entry = self._journal.add(call, thread) if request["journalled"] else Entry(thread)
        try:
            if request["tool"] == "bash":
                entry.interrupt = self.bash.run(request, entry.finish)
            else:
                workspace = self._config["workspace"]
                paths = Paths(workspace, request["directory"] or workspace)
                tool = _FILE_TOOLS[request["tool"]]
                Worker(self._loop, partial(tool, paths, **request["input"]), request["seconds"], entry.finish)
        except Refusal as refusal:
            entry.finish(failure(str(refusal)))
        except OSError as error:
            entry.finish(failure(f"The call could not be started: {error}"))
        return entry

    def _cancel(self, call: str, thread: str) -> Entry:
        if not (entry := self._journal.find(call)):
            # A tombstone: the request to run it may still be on its way.
            entry = self._journal.add(call, thread)
            entry.finish(failure("Interrupted by the user before it started. It had no effect."))
        elif not entry.result:
            entry.interrupt()
        return entry


def _shield() -> None:
    """Commands share the guest's user. As init it gets only the signals that it handles; nor may they trace it."""
    import ctypes

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def main() -> None:
    config: Config = json.loads(sys.argv[1])
    os.umask(0o022)
    if not isinstance(config["listener"], int):
        door.settle(config["listener"])
    loop = Loop()
    guest = Guest(loop, config)
    if config["bridge"]:
        Bridge(loop, *config["bridge"])
    if os.getpid() == 1:
        _shield()
        if config["caps"]:
            Watchdog(loop, config["caps"], config["writable"], guest.bash.announce)
    try:
        loop.run()
    finally:
        guest.bash.close()

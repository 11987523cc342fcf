"""Corral under trial: a real server, and in each lane one short session after another."""

import os
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from queue import SimpleQueue

import httpx2

from benchmarks._crash.client import Client
from benchmarks._crash.effects import command
from benchmarks._crash.killer import kill_group
from benchmarks._process import serving
from corral.sandbox.backend import Process
from corral.sandbox.births import is_alive
from tests.support.postgres import free_port
from tests.support.server import TOOLSET, bash

TURNS, CALLS_PER_TURN = 3, 8


class Corral:
    def __init__(self, effects, lanes, home, provider):
        self.effects, self.lanes, self.opened = effects, lanes, SimpleQueue()
        self.clients, self.logs = [], []
        self._home, self._port, self._life = home, free_port(), ExitStack()
        self._config = f'{provider.config()}\n[toolchains.effects]\npath = "{effects.pipe.parent}"\nbin = []\n'
        self._current, self._over = {}, threading.Event()
        provider.script = self._reply

    def __enter__(self):
        self.start_server()
        server = self._server
        self._http = httpx2.Client(
            base_url=server.http.base_url, headers=server.http.headers, timeout=30, verify=False, trust_env=False
        )
        setup = {
            "agent": server.post("/v1/agents", name="a", model="scripted", tools=[TOOLSET])["id"],
            "environment_id": server.post("/v1/environments", name="e")["id"],
        }
        pool = ThreadPoolExecutor(len(self.lanes))
        self._workers = [pool.submit(self._work, lane, setup) for lane in self.lanes]
        return self

    def __exit__(self, *_):
        self._over.set()
        self._life.close()
        self._http.close()
        for lane in list(self._current):
            kill_group(self.sandbox_of(lane))  # One with a running call would wait for the next server.

    def start_server(self):
        self._life.close()
        self._server = self._life.enter_context(serving(self._config, self._home, self._port))
        self._life.callback(lambda: self.logs.append((self._home / "log").read_text()))

    def kill_server(self):
        os.kill(self._server.pid, signal.SIGKILL)

    def sandbox_of(self, lane):
        with closing(sqlite3.connect(self._home / "data" / "corral.db")) as database:
            query = "SELECT pid, started FROM placements WHERE session_id = ?"
            row = database.execute(query, [self._current[lane].id]).fetchone()
        return row[0] if row and is_alive(Process(*row)) else None

    def histories(self):
        """Has the model wind up, and waits for the sessions to end. They are in the order of `clients`."""
        self._over.set()
        for worker in self._workers:
            worker.result()
        return [client.history() for client in self.clients]

    def _work(self, lane, setup):
        while not self._over.is_set():
            self._current[lane] = client = Client(self._http, lane, self.opened.put)
            self.clients.append(client)
            client.converse(TURNS, **setup)

    def _reply(self, request):
        """A call is named for its place in the history, so one that ran and was then forgotten shows as doubled."""
        messages, step = request.texts("user"), len(request.results)
        if self._over.is_set() or step >= len(messages) * CALLS_PER_TURN:
            return "Done."
        lane, session_id = messages[0].split()
        return bash(command(self.effects.pipe, lane, f"{session_id}/{step}"))

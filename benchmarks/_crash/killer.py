"""A seeded list of kills, and what carries it out.

A *subject* runs calls in several lanes at once. It has `lanes`, `effects`, a queue `opened` that gets the lane of each
call as it opens, `kill_server()`, `start_server()`, and `sandbox_of(lane)`, which gives a process group or None.
"""

import os
import random
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty

from benchmarks._crash.effects import CALL_SECONDS

SERVER, SANDBOX = "server", "sandbox"
PATIENCE = 60


@dataclass(frozen=True)
class Kill:
    kind: str
    moment: float
    lanes: list[int]


def planned(of_server, of_sandboxes, seed):
    """Each is what to kill, and how long after a call has opened."""
    dice, kinds = random.Random(seed), [SERVER] * of_server + [SANDBOX] * of_sandboxes
    dice.shuffle(kinds)
    return [(kind, dice.uniform(0, CALL_SECONDS)) for kind in kinds]


def kill_group(group):
    """Whether there was one to kill."""
    with suppress(ProcessLookupError):
        if group:
            os.killpg(group, signal.SIGKILL)
            return True
    return False


class Killer:
    """It strikes a lane again only once that is back at work, so each recovery has one cause."""

    def __init__(self, subject):
        self._subject, self.kills = subject, []
        self._struck = dict.fromkeys(subject.lanes, 0)

    def carry_out(self, plan):
        """It gives up, with kills left over, if the subject stops making calls."""
        with suppress(TimeoutError, Empty):
            for kind, delay in plan:
                kill = self._kill_server(delay) if kind == SERVER else self._kill_sandbox(delay)
                self.kills.append(kill)
                self._struck |= dict.fromkeys(kill.lanes, kill.moment)
                if kind == SERVER:
                    self._await_recovery()
            self._await_recovery()
        return self.kills

    def _kill_server(self, delay):
        self._await_recovery()
        self._lane_in_call(delay)
        self._subject.kill_server()
        kill = Kill(SERVER, time.time(), list(self._subject.lanes))
        self._subject.start_server()
        return kill

    def _kill_sandbox(self, delay):
        while True:
            lane = self._lane_in_call(delay)
            group, moment = self._subject.sandbox_of(lane), time.time()
            if kill_group(group):  # A session's first call may have no sandbox yet.
                return Kill(SANDBOX, moment, [lane])

    def _lane_in_call(self, delay):
        """Whichever opens the next call, once that call is `delay` old."""
        opened = self._subject.opened
        while not opened.empty():
            opened.get()
        while not self._has_recovered(lane := opened.get(timeout=PATIENCE)):
            pass
        time.sleep(delay)
        return lane

    def _has_recovered(self, lane):
        return self._subject.effects.recovery(lane, self._struck[lane]) is not None

    def _await_recovery(self):
        deadline = time.monotonic() + PATIENCE
        while not all(map(self._has_recovered, self._subject.lanes)):
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.02)

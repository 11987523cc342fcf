"""A server whose clock a test can set, so that nothing waits for a real minute to pass."""

import time
from datetime import datetime
from functools import partial

from corral.dispatch import embedded
from corral.domain import clock
from tests.support.server import Corral


def _follow(offset_file):
    clock.now = lambda: time.time_ns() // 1000 + int(offset_file.read_text())
    embedded.POLL_SECONDS = 0.05


class CorralWithClock(Corral):
    def __init__(self, home, config="", database=None):
        self._offset_file = home / "clock-offset"
        self._offset_file.write_text("0")
        super().__init__(home, config, database, prepare=partial(_follow, self._offset_file))

    def set_clock(self, moment):
        """It runs on from there."""
        self._set_offset(clock.to_micros(datetime.fromisoformat(moment)) - clock.now())

    def skip(self, seconds):
        self._set_offset(int(self._offset_file.read_text()) + seconds * clock.SECOND)

    def _set_offset(self, micros):
        draft = self._offset_file.with_suffix(".new")
        draft.write_text(str(micros))
        draft.replace(self._offset_file)

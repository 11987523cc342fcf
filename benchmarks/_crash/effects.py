"""The calls' effects, and their count.

An effect is a line written to a pipe that this process reads. No restored checkpoint can take a line back, and unlike a
request through the proxy, it also arrives while the server is down.
"""

import os
import threading
import time
from collections import defaultdict

CALL_SECONDS = 0.2
_END = "end\n"


def command(pipe, lane, name):
    """It has its effect halfway, and prints a number that only this run of it knows."""
    pause = f"sleep {CALL_SECONDS / 2}"
    effect = f"echo {name} $proof {lane} {time.time()} 1<>{pipe}"  # With `>`, the last ones would wait for a reader.
    return f"echo {name} >>calls; proof=$RANDOM-$RANDOM; {pause}; {effect}; {pause}; echo $proof"


def name_in(command):
    return command.split()[1]


class Effects:
    def __init__(self, folder):
        folder.mkdir()
        folder.chmod(0o755)
        self.pipe = folder / "effects"
        os.mkfifo(self.pipe)
        self.pipe.chmod(0o666)
        self.proofs = defaultdict(list)
        """One for each time that a call took effect, by the call's name, in order of arrival."""
        self._arrivals = defaultdict(list)
        self._descriptor = os.open(self.pipe, os.O_RDWR)  # So it never reads as ended between two writers.
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.write(self._descriptor, _END.encode())
        self._reader.join()

    def recovery(self, lane, moment):
        """Seconds from then to the first effect of a call that was asked for since. None while there is none."""
        return next((arrived - moment for asked, arrived in self._arrivals[lane] if asked > moment), None)

    def _read(self):
        with os.fdopen(self._descriptor) as lines:
            for line in iter(lines.readline, _END):
                name, proof, lane, asked = line.split()
                self.proofs[name].append(proof)
                self._arrivals[int(lane)].append((float(asked), time.time()))

"""How soon the server is ready on a new data folder, what it holds when idle, and how soon `corral --help` answers."""

import subprocess
import sys
import time
from statistics import median

from benchmarks._process import CORRAL, serving
from corral.testing import ScriptedProvider

READY_SECONDS, IDLE_MIB, HELP_SECONDS = 1.5, 180, 0.3


def seconds_of(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    starts, sizes = [], []
    with ScriptedProvider() as provider:
        for _ in range(5):
            with serving(provider.config()) as server:
                time.sleep(5)  # The provider's SDK is imported in the background.
                starts.append(server.ready_seconds)
                sizes.append(server.resident_mib())
    ready, idle, helped = median(starts), median(sizes), median(seconds_of(CORRAL, "--help") for _ in range(9))
    floor = median(seconds_of(sys.executable, "-c", "import fastapi, sqlalchemy, uvicorn") for _ in range(5))
    print(f"importing FastAPI, SQLAlchemy and uvicorn alone takes {floor:.2f} s")
    print(f"ready in {ready:.2f} s; idle at {idle:.0f} MiB; --help in {helped:.2f} s")
    return ready > READY_SECONDS or idle > IDLE_MIB or helped > HELP_SECONDS


if __name__ == "__main__":
    sys.exit(main())

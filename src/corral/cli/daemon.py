"""The process of the background server. Its one argument is the descriptor of the lock that shows it to be alive."""

import math
import os
import sys

from corral.cli import places
from corral.cli.background import Background
from corral.cli.failure import reporting_failures
from corral.cli.startup import lean_imports
from corral.domain.errors import Misconfigured

with lean_imports():
    from corral import server, settings


def main() -> None:
    os.set_inheritable(int(sys.argv[1]), False)  # Sandboxes outlive the server, and must not keep its lock.
    data = places.data_folder()
    with reporting_failures(as_json=False):
        server.serve(
            settings.load(places.config_file()),
            data=data,
            host="127.0.0.1",
            port=0,
            exit_when_idle=_idle_seconds(),
            on_ready=Background(data).announce,
        )


def _idle_seconds() -> float:
    try:
        seconds = float(os.environ.get("CORRAL_IDLE_SECONDS") or 900)
    except ValueError:
        seconds = math.nan
    if not seconds >= 1:
        raise Misconfigured("CORRAL_IDLE_SECONDS must be a number, 1 or more.")
    return seconds


if __name__ == "__main__":
    main()

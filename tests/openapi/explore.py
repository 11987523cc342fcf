"""Runs schemathesis against a new server. Options other than those below go to `st run`.

Generated requests name hosts and URLs, and the server would visit some of them. So the server, its model, its database
and schemathesis all run in a namespace that has no network but its own loopback, and none of this machine's sockets.
"""

import argparse
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

ROOT = Path(__file__).parents[2]
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SCRATCH = "/var/tmp"


def apart(arguments):
    """The command that runs this module with nothing but loopback, and with only temporary folders to write in."""
    empty = [part for folder in ("/run", "/tmp", SCRATCH) for part in ("--perms", "1777", "--tmpfs", folder)]
    return [
        *("bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent"),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *empty),
        *("--bind", "/proc", "/run/proc"),  # Sandboxes can mount a /proc only where one is fully in view.
        *("--ro-bind", ROOT, ROOT, "--chdir", ROOT),
        *("--clearenv", "--setenv", "PATH", os.environ["PATH"], "--setenv", "HOME", SCRATCH),
        *(sys.executable, "-m", "tests.openapi.explore", "--inside", *arguments),
    ]


def explore(options, *, postgres):
    from tests.support.postgres import Postgres
    from tests.support.server import KEY, Corral

    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this namespace has a network"
    multiprocessing.set_forkserver_preload([])  # It pays only when there are many servers.
    home = Path(tempfile.mkdtemp(dir=SCRATCH))
    with ExitStack() as stack:
        database = stack.enter_context(closing(Postgres())).new_database() if postgres else None
        corral = stack.enter_context(Corral(home, database=database, CORRAL_LOG_LEVEL="warning"))
        (home / "openapi.json").write_bytes(corral.http.get("/openapi.json", timeout=None).content)
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", corral.url),
            *("--generation-with-security-parameters", "false", "--checks", CHECKS, "--request-timeout", "30"),
            *("--suppress-health-check", "all", "--warnings", "off", "--generation-database", "none", *options),
        ]
        hooks = {"SCHEMATHESIS_HOOKS": "tests.openapi.hooks", "PYTHONPATH": str(ROOT), "CORRAL_API_KEY": KEY}
        return subprocess.call(command, cwd=home, env=os.environ | hooks | {"CORRAL_URL": corral.url})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--postgres", action="store_true", help="use PostgreSQL in place of SQLite")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    ours, theirs = parser.parse_known_args()
    if not ours.inside:
        os.execvp("bwrap", apart(sys.argv[1:]))
    sys.exit(explore(theirs, postgres=ours.postgres))

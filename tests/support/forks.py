"""Servers and commands are forked from a process that has done the imports, so each starts in a tenth of the time."""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from corral import cli
from corral.cli import background, daemon

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.preload"])


def fork(environ, function, *arguments):
    process = _forks.Process(target=_enter, args=(environ, function, arguments))
    process.start()
    return process


def run_command(arguments, cwd, environ, stdin=None):
    """Runs `corral ARGUMENTS` to its end, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        source, *sinks = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        source.write_text(stdin or "")
        arguments = [os.fspath(argument) for argument in arguments]
        process = fork(environ, _command, arguments, cwd, Path(os.devnull) if stdin is None else source, sinks)
        process.join(90)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(sink.read_text() for sink in sinks))


def _enter(environ, function, arguments):
    os.environ.clear()
    os.environ.update(environ)
    time.tzset()
    function(*arguments)


def _command(arguments, cwd, source, sinks):
    os.chdir(cwd)
    with source.open() as stdin, sinks[0].open("w") as stdout, sinks[1].open("w") as stderr:
        for number, stream in enumerate((stdin, stdout, stderr)):
            os.dup2(stream.fileno(), number)
    sys.stdin, sys.argv = open(0), ["corral", *arguments]  # noqa: SIM115
    background.subprocess = SimpleNamespace(Popen=_fork_daemon, DEVNULL=subprocess.DEVNULL)
    cli.main()


def _fork_daemon(command, *, env, cwd, stdin, stdout, stderr, pass_fds, start_new_session):
    """Does what `Popen` would. The tests that use `Shell.start` have the background server started the real way."""
    assert command[-2] == daemon.__name__ and stdin == subprocess.DEVNULL and start_new_session
    if os.fork():
        return
    try:
        gc.freeze()  # Nothing may be collected that would close a descriptor which is closed below, and then reused.
        os.setsid()
        os.chdir(cwd)
        for number, source in enumerate((os.open(os.devnull, os.O_RDONLY), stdout.fileno(), stderr.fileno())):
            os.dup2(source, number)
        os.closerange(3, *pass_fds)
        os.closerange(pass_fds[0] + 1, 1024)
        sys.argv = command[-2:]
        _enter(env, daemon.main, ())
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)

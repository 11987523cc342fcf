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


def start_command(arguments, cwd, environ, streams):
    """`corral ARGUMENTS`, in a process of its own. `streams` are the paths of its stdin, stdout and stderr."""
    return fork(environ, _command, [os.fspath(argument) for argument in arguments], cwd, streams)


def run_command(arguments, cwd, environ, stdin=None):
    with tempfile.TemporaryDirectory() as folder:
        source, *sinks = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        source.write_text(stdin or "")
        process = start_command(arguments, cwd, environ, [os.devnull if stdin is None else source, *sinks])
        process.join(90)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(sink.read_text() for sink in sinks))


def _enter(environ, function, arguments):
    os.environ.clear()
    os.environ.update(environ)
    time.tzset()
    function(*arguments)


def _command(arguments, cwd, streams):
    os.chdir(cwd)
    os.setsid()  # So a terminal that it opens becomes its own.
    for number, (name, path) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(opened := os.open(path, os.O_RDWR | os.O_CREAT), number)
        os.close(opened)
        stream = open(number, "w" if number else "r", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    sys.stderr.reconfigure(line_buffering=True, errors="backslashreplace")
    sys.argv = ["corral", *arguments]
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

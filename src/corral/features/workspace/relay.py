"""A script that runs bash inside a sandbox for a user outside it: relay.py SOCKET [ROWS COLUMNS]

Input comes from the socket as lines of JSON, and output goes back to it raw. It exits as bash does.
"""

import base64
import contextlib
import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import termios
import threading

_BASH = ["bash", "--noprofile", "--norc"]  # The agent wrote the home folder, and the user has asked only to look.
_UNATTENDED = ("NO_COLOR", "PAGER", "GIT_PAGER", "EDITOR", "GIT_EDITOR", "GIT_TERMINAL_PROMPT")
_LARGEST_BACKLOG = 1 << 20


def _connect(name: str) -> socket.socket:
    server = socket.socket(socket.AF_UNIX)
    with contextlib.chdir(os.environ.pop("CORRAL_SOCKETS")):
        server.connect(name)
    return server


def _feed(server: socket.socket, keys: int) -> None:
    with contextlib.suppress(OSError):
        for line in server.makefile("rb"):
            message = json.loads(line)
            if message["size"] and os.isatty(keys):
                termios.tcsetwinsize(keys, message["size"])
            data = base64.b64decode(message["data"]) + (b"\x04" if message["end"] and os.isatty(keys) else b"")
            while data:
                data = data[os.write(keys, data) :]
            if message["end"] and not os.isatty(keys):
                os.close(keys)
                return


def _main(name: str, *size: str) -> int:
    server = _connect(name)
    if size:
        keys, stdin = screen, stdout = pty.openpty()
        termios.tcsetwinsize(keys, (int(size[0]), int(size[1])))
        for variable in _UNATTENDED:
            os.environ.pop(variable, None)
    else:
        (stdin, keys), (screen, stdout) = os.pipe(), os.pipe()
    take_terminal = (lambda: os.login_tty(0)) if size else None
    shell = subprocess.Popen(_BASH, stdin=stdin, stdout=stdout, stderr=stdout, preexec_fn=take_terminal)
    threading.Thread(target=_feed, args=(server, keys), daemon=True).start()
    # A job that bash leaves behind may print for ever.
    backlog = _LARGEST_BACKLOG
    while backlog > 0:
        ended = shell.poll() is not None
        if select.select([screen], [], [], 0.05)[0]:
            server.sendall(data := os.read(screen, 65536))
            backlog -= len(data) + 1024 if ended else 0
        elif ended:
            break
    return shell.returncode if shell.returncode >= 0 else 128 - shell.returncode


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_main(*sys.argv[1:]))

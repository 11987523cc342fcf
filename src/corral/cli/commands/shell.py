import base64
import json
import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Annotated

import httpx2
import typer

from corral.cli import output, sessions
from corral.cli.connection import connect
from corral.cli.options import Json, SessionName
from corral.cli.reading import timeline
from corral.cli.sessions import Session
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

_STDIN, _STDOUT = 0, 1


def shell(
    wanted: SessionName = None,
    at: Annotated[str | None, typer.Option("--at", metavar="N", help="A step or an event id. Default: now.")] = None,
    as_json: Json = False,
) -> None:
    """It runs on the server, in a sandbox of its own with no network. What you change there is thrown away.

    Commands can be piped in: `echo 'git status' | corral shell`. It exits with the shell's exit code.
    """
    session = sessions.find(connect(), wanted)
    query: JsonObject = {"at": timeline.end_of(session, at)} if at is not None else {}
    if on_terminal := os.isatty(_STDIN) and os.isatty(_STDOUT) and not as_json:
        rows, columns = _size()
        query |= {"term": os.environ.get("TERM") or "dumb", "rows": rows, "columns": columns}
    kept = bytearray()
    ending = _converse(session, query, kept.extend if as_json else _show, on_terminal=on_terminal)
    if ending["code"] is None:
        raise CorralError(ending["message"])
    if ending["message"]:
        output.note(ending["message"])
    if as_json:
        output.print_json({"exit_code": ending["code"], "output": kept.decode(errors="replace")})
    raise typer.Exit(ending["code"])


def _converse(session: Session, query: JsonObject, show: Callable[[bytes], None], *, on_terminal: bool) -> JsonObject:
    response = session.client.open(f"{session.path}/shell", query, {})
    with closing(response), ExitStack() as stack, suppress(httpx2.TransportError):
        for frame in (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:")):
            match frame["type"]:
                case "opened":
                    if on_terminal:
                        output.note(f"A copy of the files of {session.handle}. `exit` throws it away.")
                        stack.enter_context(_raw())
                    typist = (session, f"{session.path}/shell/{frame['id']}/input", on_terminal)
                    threading.Thread(target=_type, args=typist, daemon=True).start()
                case "output":
                    show(base64.b64decode(frame["data"]))
                case "exit":
                    return dict(frame)
    raise CorralError("The connection to the server was lost, and the shell with it.")


def _type(session: Session, path: str, on_terminal: bool) -> None:
    size = _size() if on_terminal else None
    with suppress(CorralError, OSError):  # The shell has ended, and its stream says how.
        while True:
            if on_terminal and size != (size := _size()):
                session.client.post(path, {"size": size})
            if select.select([_STDIN], [], [], 0.1)[0]:
                data = os.read(_STDIN, 65536)
                session.client.post(path, {"data": base64.b64encode(data).decode(), "end": not data})
                if not data:
                    return


def _show(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(_STDOUT)
    return rows or 24, columns or 80


@contextmanager
def _raw() -> Iterator[None]:
    """Every key goes to the shell, Ctrl-C too."""
    before = termios.tcgetattr(_STDIN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    tty.setraw(_STDIN, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from corral.cli import directory, output, sessions
from corral.cli.connection import connect
from corral.cli.failure import ExitCode
from corral.cli.options import Json, SessionName
from corral.cli.reading import timeline

_COLOURS = {"diff ": "1", "+++ ": "1", "--- ": "1", "@@": "36", "+": "32", "-": "31"}


def diff(
    name: SessionName = None,
    at: Annotated[
        str | None, typer.Option("--at", metavar="STEP", help="As of a step of `corral log`, or an event's id.")
    ] = None,
    as_json: Json = False,
) -> None:
    """It is a patch against your directory as the session last got it, so your own edits are not in it."""
    session = sessions.find(connect(), name)
    found = directory.diff(session, at=timeline.end_of(session, at) if at else None)
    if as_json:
        output.print_json({"files": found.files, "patch": found.patch})
    elif not found.files:
        output.note("No changes.")
    elif sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        sys.stdout.write("\n".join(map(_coloured, found.patch.split("\n"))))
    else:
        sys.stdout.write(found.patch)


def apply(
    name: SessionName = None,
    branch: Annotated[
        str | None, typer.Option("--branch", "-b", metavar="NAME", help="Commit to this branch, and touch no file.")
    ] = None,
    into: Annotated[
        Path | None, typer.Option("-C", metavar="DIR", help="Default: the directory that the session was given.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Also the changes that you applied before.")] = False,
    as_json: Json = False,
) -> None:
    """Your newer edits are never overwritten. A conflict leaves markers, or both versions, and exit code 1."""
    applied = directory.apply(sessions.find(connect(), name), into=into, branch=branch, again=again)
    output.answer(applied.data, applied.text, as_json=as_json)
    if not applied.ok:
        sys.exit(ExitCode.FAILED)


def _coloured(line: str) -> str:
    colour = next((colour for start, colour in _COLOURS.items() if line.startswith(start)), None)
    return f"\x1b[{colour}m{line}\x1b[0m" if colour else line

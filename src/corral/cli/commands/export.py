import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

import httpx2
import typer

from corral.cli import connection, output, sessions
from corral.cli.client import Client
from corral.cli.options import Json, SessionName
from corral.domain.errors import CorralError


def export(
    name: SessionName = None,
    file: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")] = None,
    as_json: Json = False,
) -> None:
    """The first line is the session. Its threads follow, and then every event, with images inline."""
    client = connection.connect()
    session_id = sessions.find(client, name).id
    chunks = _download(client, session_id)
    if file:
        _save(chunks, file)
        output.note(f"Wrote {file}.")
        output.answer({"session_id": session_id, "path": str(file.absolute())}, "", as_json=as_json)
    elif sys.stdout.isatty():
        for line in b"".join(chunks).splitlines():
            output.print_json(json.loads(line))
    else:
        sys.stdout.buffer.writelines(chunks)


def _download(client: Client, session_id: str) -> Iterator[bytes]:
    try:
        with closing(client.open(f"/v1/sessions/{session_id}/export", {}, {})) as response:
            yield from response.iter_bytes()
    except httpx2.TransportError as error:
        raise CorralError(f"The export broke off: {error}") from None


def _save(chunks: Iterator[bytes], file: Path) -> None:
    """An export that breaks off leaves the file as it was."""
    try:
        with tempfile.TemporaryFile() as whole:
            whole.writelines(chunks)
            whole.seek(0)
            with file.open("wb") as target:
                target.writelines(whole)
    except OSError as error:
        raise CorralError(f"Cannot write {file}: {error.strerror}.") from None

"""The files that go into a session with --file, and the outputs that come back with --out."""

import os
import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath

import httpx2

from corral.cli import output, units
from corral.cli.failure import Usage
from corral.cli.sessions import WITH_EXTENSIONS, Session
from corral.cli.watching.outcome import Outcome
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject

_FILES = "/v1/files"
_UPLOADS = "/mnt/session/uploads"


def check_inputs(inputs: Sequence[Path]) -> None:
    """Finds mistakes before any work is started."""
    named: dict[str, Path] = {}
    for path in inputs:
        if not path.is_file():
            raise Usage(f"--file {path}: {'it is not a regular file' if path.exists() else 'there is no such file'}.")
        if not os.access(path, os.R_OK):
            raise Usage(f"--file {path}: it cannot be read.")
        if not path.name.isprintable():
            raise Usage(f"--file {path.name!a}: its name has a character that is not printable. Rename it.")
        if named.setdefault(path.name, path) is not path:
            raise Usage(f"--file {named[path.name]} and {path} would both be {_UPLOADS}/{path.name}. Rename one.")


def check_out(out: Path) -> None:
    existing = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise Usage(f"--out {out}: {existing} is not a folder that you can write to.")


def mount(session: Session, inputs: Sequence[Path]) -> None:
    """A file replaces an earlier one of its name."""
    client, resources = session.client, f"{session.path}/resources"
    for path in inputs:
        mount_path = f"{_UPLOADS}/{path.name}"
        with path.open("rb") as file:
            uploaded = client.upload(_FILES, path.name, file)["id"]
        try:
            for earlier in session.record["resources"]:
                if earlier["mount_path"] == mount_path:
                    client.delete(f"{resources}/{earlier['id']}")
            client.post(resources, {"type": "file", "file_id": uploaded, "mount_path": mount_path})
        finally:
            client.delete(f"{_FILES}/{uploaded}")  # The session has its own copy, which goes when the session does.


def with_outputs(outcome: Outcome, out: Path | None) -> Outcome:
    """Saves them, whichever way the turn ended."""
    if out is None or outcome.status in ("detached", "deleted"):
        return outcome
    session = outcome.session
    listed = session.client.each(_FILES, WITH_EXTENSIONS | {"scope_id": session.id, "limit": 1000})
    outputs = sorted((file for file in listed if file["downloadable"]), key=lambda file: file["corral"]["path"])
    saved = []
    for file in outputs:
        try:
            saved.append(_save(session, file, out))
        except (CorralError, OSError, httpx2.TransportError) as error:
            output.note(f"Not saved: {file['corral']['path']!r}: {error}")
    output.note(f"Saved {units.count(len(saved), 'file')} in {out}." if outputs else "The agent left no outputs.")
    return replace(outcome, outputs=saved, outputs_missing=len(saved) < len(outputs))


def _save(session: Session, file: JsonObject, out: Path) -> Path:
    """A model chose the path. The file appears whole, and replaces a link instead of writing through it."""
    path = PurePosixPath(file["corral"]["path"])
    target = out / path
    if not path.name or ".." in path.parts or not target.parent.resolve().is_relative_to(out.resolve()):
        raise CorralError(f"it would land outside {out}.")
    if ".git" in (part.lower() for part in path.parts):
        raise CorralError("Git runs commands that it finds under .git.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".corral-{secrets.token_hex(8)}")
    try:
        with closing(session.client.open(f"{_FILES}/{file['id']}/content", {}, {})) as reply, draft.open("xb") as sink:
            sink.writelines(reply.iter_bytes())
        return draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

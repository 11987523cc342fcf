"""Uploading a directory: whole for a new session, and only what has changed for one that is continued."""

import hashlib
import os
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlencode

from corral.cli import output, units
from corral.cli.client import Client, Refused
from corral.cli.directory import listing, sources
from corral.cli.directory.history import Head
from corral.cli.failure import Usage
from corral.cli.sessions import COPY_OF, Session
from corral.domain.errors import Conflict
from corral.domain.json import JsonObject
from corral.worktree import bundles
from corral.worktree.bundles import Header
from corral.worktree.git import GitFailed, is_gits_own


def send(client: Client, path: Path, *, keep: bool = False) -> JsonObject:
    """Returns the fields that start a session, or a work order, from it."""
    listing.check(path)
    folder = path.resolve()
    directory = _upload(client, "/v1/directories", {"keep": "true"} if keep else {}, folder, _Held())
    return {"directory_id": directory["id"], "metadata": {COPY_OF: folder.name.encode(errors="replace").decode()}}


def bring_in(client: Client, session: Session, path: Path | None = None) -> None:
    """Merges what the person has changed into the session's files. `path` says where the directory now is."""
    held = client.get(route := f"{session.path}/directory")
    if not held["tree"]:
        if path:
            raise Usage(f"Session {session.handle} was started without a directory. Leave out -C, or start another.")
        return
    if path:
        listing.check(path)
    if not (folder := path.resolve() if path else sources.find(held["source"])):
        output.note("The session's directory is not here, so no edits were brought in. Name it with -C DIR.")
        return
    try:
        known = _Held(held["files"], held["commit"], held["piece_bytes"])
        merged = _upload(client, route, {"tree": held["tree"]}, folder, known)
    except Refused as refusal:
        if refusal.http_status != Conflict.status:
            raise
        output.note(f"Your edits were not brought in. {refusal.message}")
        return
    if merged["changes"]:
        output.note(f"Brought in your edits to {units.count(merged['changes'], 'file')}.")
    if merged["conflicts"]:
        output.note(f"The agent is asked to resolve conflicts in: {', '.join(merged['conflicts'])}")


@dataclass(frozen=True, slots=True)
class _Held:
    """What the server has already."""

    files: Mapping[str, str] = field(default_factory=dict)
    commit: str | None = None
    piece_bytes: int = 1

    def has(self, header: Header, content: bytes) -> bool:
        """A file with a piece of zeros, which the server does not list, is sent again."""
        if not (known := self.files.get(header.path)):
            return False
        if header.type == "link":
            return known == f"-> {os.fsdecode(content)}"
        pieces = (content[start : start + self.piece_bytes] for start in range(0, header.size, self.piece_bytes))
        digests = (hashlib.sha256(piece).hexdigest() for piece in pieces)
        return known == " ".join([f"{header.mode:o}", str(header.size), *digests])

    def is_at(self, head: Head) -> bool:
        return head.commit == self.commit and self.has(Header(".git/HEAD", size=len(head.line)), head.line)


def _upload(client: Client, route: str, query: dict[str, str], folder: Path, held: _Held) -> JsonObject:
    repository = listing.repository_of(folder)
    found = listing.listed(folder, repository)
    head = Head.of(repository) if repository else None
    with tempfile.TemporaryFile() as bundle, ThreadPoolExecutor() as threads:
        history = threads.submit(head.copy) if head and not held.is_at(head) else None
        gone = {name for name in held.files if history or not is_gits_own(name)}
        for header, content in _read(folder, found):
            gone.discard(header.path)
            if content is not None and not held.has(header, content):
                bundle.writelines((header.line(), content))
                if header.path == ".env":
                    output.note("The agent gets .env. To keep it out, name it in .gitignore and do not track it.")
        bundle.writelines(Header(name, "absent").line() for name in gone)
        if history:
            _add_history(bundle, history, room=bundles.MOST_BYTES - sum(each.st_size for each in found.values()))
        bundle.flush()
        query |= {"source": sources.remember(folder)} | ({"commit": head.commit} if head and head.commit else {})
        return client.upload(f"{route}?{urlencode(query)}", "bundle", bundle)


def _read(folder: Path, found: Mapping[str, os.stat_result]) -> Iterator[tuple[Header, bytes | None]]:
    """A file that cannot be read has no content, and has not been deleted."""
    for name, status in found.items():
        try:
            if stat.S_ISLNK(status.st_mode):
                target = os.fsencode(os.readlink(f"{folder}/{name}"))  # noqa: PTH115 (a Path would tidy it)
                yield Header(name, "link", len(target), 0), target
                continue
            with os.fdopen(os.open(f"{folder}/{name}", os.O_RDONLY | os.O_NOFOLLOW), "rb", buffering=0) as file:
                content = file.readall()
            yield Header(name, "file", len(content), status.st_mode & 0o777, max(status.st_mtime_ns, 0)), content
        except FileNotFoundError:
            continue
        except PermissionError:
            output.note(f"Left out {name}, which you may not read.")
            yield Header(name), None


def _add_history(bundle: BinaryIO, history: Future[dict[str, bytes]], room: int) -> None:
    try:
        files = history.result()
    except GitFailed as failure:
        output.note(f"The copy has no git history. {failure.message}")
        return
    if sum(map(len, files.values())) > room:
        output.note(f"The copy has no git history, which would take it past {bundles.MOST_BYTES >> 20} MiB.")
        return
    for name, content in files.items():
        bundle.writelines((Header(name, size=len(content), mtime_ns=time.time_ns()).line(), content))

"""The agent's changes: downloaded, and made into git's trees and patches."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import httpx2

from corral.cli.directory.folder import Folder
from corral.cli.sessions import Session
from corral.cli.text import escaped
from corral.domain.errors import CorralError
from corral.domain.json import JsonObject
from corral.worktree import bundles, git
from corral.worktree.git import Git
from corral.worktree.merging import Version


class Change(NamedTuple):
    path: str
    old: Version | None
    new: Version | None

    @property
    def kind(self) -> str:
        return "added" if not self.old else "modified" if self.new else "removed"


@dataclass(frozen=True, slots=True)
class Changes:
    files: list[Change]
    checkpoint: str
    applied_before: bool

    def trees(self, repository: Git, parent: str | None) -> tuple[str, str]:
        """The tree of `parent` with these files as they were, and as they are."""
        return (
            _tree(repository, parent, {change.path: change.old for change in self.files}),
            _tree(repository, parent, {change.path: change.new for change in self.files}),
        )


@dataclass(frozen=True, slots=True)
class Diff:
    files: list[JsonObject]
    patch: str


def diff(session: Session, *, at: str | None = None) -> Diff:
    changes = download(session, {"at": at} if at else {})
    with git.scratch() as scratch:
        # The bytes as they are, whatever a .gitattributes among them asks for.
        (scratch.folder / ".git/info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
        patch = scratch("diff-tree", "--patch", "--find-renames", "--no-textconv", *changes.trees(scratch, None))
    # A reviewer has to see a control character, and a terminal must not. Only a line's CRLF ending stays.
    text = "\r\n".join(map(escaped, patch.decode(errors="backslashreplace").split("\r\n")))
    return Diff([{"path": shown(change.path), "change": change.kind} for change in changes.files], text)


def download(session: Session, query: Mapping[str, str]) -> Changes:
    """All of it, before anything is done with any. The server is not trusted to keep out of .git."""
    response = session.client.open(f"{session.path}/directory/changes", query, {})
    with closing(response), tempfile.TemporaryFile() as bundle:
        try:
            bundle.writelines(response.iter_bytes())
        except httpx2.TransportError as error:
            raise CorralError(f"The connection broke, and nothing was changed: {error}") from None
        bundle.seek(0)
        versions = _versions(bundle)  # Each file comes twice: as it was, then as it is.
        files = [Change(path, old, new) for (path, old), (_, new) in zip(versions, versions, strict=False)]
    return Changes(
        [change for change in files if not git.is_gits_own(change.path)],
        response.headers["corral-checkpoint"],
        response.headers["corral-applied-before"] == "true",
    )


def shown(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _versions(bundle: IO[bytes]) -> Iterator[tuple[str, Version | None]]:
    for path, kind, size, mode, _ in bundles.headers(bundle):
        yield path, None if kind == "absent" else Version(kind, bundles.take(bundle, size), mode)


def _tree(repository: Git, parent: str | None, files: Mapping[str, Version | None]) -> str:
    """Through an index and a work tree of its own, so that the repository's filters apply and nothing else moves."""
    own_folder, prefix = repository.text("rev-parse", "--absolute-git-dir", "--show-prefix").split("\n", 1)
    with tempfile.TemporaryDirectory(prefix="corral-") as name:
        (top := Path(name, "files")).mkdir()
        with Folder(top) as folder:
            for path, version in files.items():
                if version:
                    folder.swap(prefix + path, None, version._replace(mode=version.mode | 0o600))
        staging = Git(top).using(GIT_DIR=own_folder, GIT_WORK_TREE=top, GIT_INDEX_FILE=Path(name, "index"))
        staging("read-tree", parent or "--empty")
        for options, wanted in ((["--force-remove"], False), (["--add", "--replace"], True)):
            paths = git.joined(prefix + path for path, version in files.items() if bool(version) == wanted)
            staging("update-index", *options, "-z", "--stdin", stdin=paths)
        return staging.text("write-tree")

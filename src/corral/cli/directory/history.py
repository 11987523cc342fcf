"""A small repository for the copy, so that `git status`, `diff` and `log` work there.

It is made anew from the last commits. The person's own .git has credentials, hooks, stashes and other branches.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from corral.cli.directory import loose
from corral.worktree import git
from corral.worktree.git import Git, GitFailed

COMMITS = 100
LARGEST_PAST = 64 * 2**20
"""Beyond this, the copy gets only the last commit."""
AS_CORRAL = {f"GIT_{role}_{part}": "corral" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}

_DELETED = "--diff-filter=D", "--no-renames", "--name-only", "-z"


@dataclass(frozen=True, slots=True)
class Head:
    repository: Git
    commit: str | None
    """None before the first one."""
    branch: str | None

    @classmethod
    def of(cls, repository: Git) -> Self:
        commit = repository.maybe("rev-parse", "--verify", "--quiet", "HEAD^{commit}")
        return cls(repository, commit, repository.maybe("symbolic-ref", "--quiet", "HEAD"))

    @property
    def line(self) -> bytes:
        """What .git/HEAD holds."""
        return os.fsencode(f"ref: {self.branch}\n" if self.branch else f"{self.commit}\n")

    def copy(self) -> dict[str, bytes]:
        """The files of its .git folder."""
        staged = "diff-index", "--cached", "--relative", *_DELETED, f"{self.commit}", "--"
        if self.commit and (private := self._ignored(git.split(self.repository(*staged)))):
            raise GitFailed(f"The last commit holds {min(private)}, which is now ignored. Commit its removal.")
        asked = "--show-object-format", "--git-path", "objects", "--git-path", "info/exclude", "--show-prefix"
        object_format, objects, excludes, prefix = self.repository.text("rev-parse", *asked).split("\n", 3)
        with git.scratch(object_format) as scratch:
            own = scratch.folder / ".git"
            (own / "HEAD").write_bytes(self.line)
            (own / "info/exclude").touch()
            with suppress(OSError):
                (own / "info/exclude").write_bytes((self.repository.folder / excludes).read_bytes())
            (alternates := own / "objects/info/alternates").parent.mkdir()
            alternates.write_bytes(bytes(source := (self.repository.folder / objects).resolve()))
            if commit := self.commit and (self._of_folder(scratch, prefix) if prefix else self.commit):
                pack = partial(_pack, scratch, source, object_format, commit)
                if pack([] if prefix else self._cut(COMMITS)) > LARGEST_PAST and not prefix:
                    pack(self._cut(1))
                scratch("read-tree", commit)
                for name in (self.branch or "HEAD", "refs/remotes/user/HEAD"):
                    (own / name).parent.mkdir(parents=True, exist_ok=True)
                    (own / name).write_text(f"{commit}\n")
            alternates.unlink()
            # Git knows a repository by these two folders, and an empty one cannot be sent.
            found = {".git/objects/info/packs": b"", ".git/refs/.keep": b""}
            return found | {_named(path, scratch): path.read_bytes() for path in own.rglob("*") if path.is_file()}

    def _cut(self, depth: int) -> list[str]:
        """The commits whose parents stay behind."""
        rows = self.repository.text("rev-list", "--parents", f"--max-count={depth}", f"{self.commit}", "--")
        parents = {commit: set(others) for commit, *others in map(str.split, rows.splitlines())}
        is_shallow = self.repository.text("rev-parse", "--is-shallow-repository") == "true"
        cut = {commit for commit, own in parents.items() if own - parents.keys() or (is_shallow and not own)}
        return sorted(cut | self._untracking(parents.keys() - cut))

    def _untracking(self, commits: Set[str]) -> set[str]:
        """Those that removed a file which is now ignored, as one does with a .env that was committed by mistake."""
        asked = "".join(f"{commit}\n" for commit in commits).encode()
        removers, commit = defaultdict[str, set[str]](set), ""
        for word in git.split(self.repository("diff-tree", "--stdin", "-r", "-m", *_DELETED, stdin=asked)):
            if word in commits:
                commit = word
            else:
                removers[word].add(commit)
        return {commit for path in self._ignored(removers) for commit in removers[path]}

    def _ignored(self, paths: Collection[str]) -> set[str]:
        """Git refuses to judge a path whose folder has since become a link."""
        top = self.repository.folder.resolve()
        folders = {path.rpartition("/")[0] for path in paths}
        real = {folder for folder in folders if Path(os.path.realpath(top / folder)) == top / folder}
        return self.repository.ignored(path for path in paths if path.rpartition("/")[0] in real)

    def _of_folder(self, scratch: Git, prefix: str) -> str | None:
        """Real commits would bring the rest of the repository along, so one is made up from this folder's part."""
        if not (tree := self.repository.maybe("rev-parse", "--verify", "--quiet", f"{self.commit}:{prefix}")):
            return None
        subject = f"{prefix} as of {self.commit}"
        date = self.repository.text("log", "-1", "--no-show-signature", "--format=%cI", f"{self.commit}", "--")
        dated = scratch.using(**AS_CORRAL, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)  # The same id each time.
        return dated.text("commit-tree", "--no-gpg-sign", "-m", subject, tree)


def _pack(scratch: Git, objects: Path, object_format: str, commit: str, cut: list[str]) -> int:
    """Returns the size. What git has packed is copied as it is, and no time goes into compressing the rest."""
    packs = scratch.folder / ".git/objects/pack"
    for earlier in packs.iterdir():
        earlier.unlink()
    if cut:
        (scratch.folder / ".git/shallow").write_text("".join(f"{each}\n" for each in cut))
    wanted = scratch.text("rev-list", "--objects", "--no-object-names", "--missing=allow-any", commit, "--").split()
    packed = loose.pack(objects, wanted, object_format, packs)
    if rest := "".join(f"{name}\n" for name in wanted if name not in packed):
        quickly = "--window=0", "--compression=0", "--delta-base-offset", "--quiet"
        scratch("pack-objects", *quickly, str(packs / "pack"), stdin=rest.encode())
    return sum(path.stat().st_size for path in packs.iterdir())


def _named(path: Path, scratch: Git) -> str:
    return str(path.relative_to(scratch.folder))

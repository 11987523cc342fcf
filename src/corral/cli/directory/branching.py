"""The agent's changes as commits on a branch. The person's files, index and HEAD stay as they are."""

from pathlib import Path

from corral.cli.directory import listing
from corral.cli.directory.changes import Changes
from corral.cli.directory.history import AS_CORRAL, Head
from corral.cli.failure import Usage
from corral.cli.sessions import Session
from corral.cli.text import one_line
from corral.worktree.git import Git


class Branch:
    """A new one, or one whose last commit this session made."""

    def __init__(self, folder: Path, name: str, session: Session) -> None:
        if not (repository := listing.repository_of(folder)):
            raise Usage(f"{folder} is not in a git repository, so it can have no branch. Leave out --branch.")
        self._ref, self._trailer = f"refs/heads/{name}", f"Corral-Session: {session.id}"
        if name.startswith("-") or name == "HEAD" or repository.maybe("check-ref-format", self._ref) is None:
            raise Usage(f"--branch: git does not take {name!r} as a branch's name.")
        self._tip = repository.maybe("rev-parse", "--verify", "--quiet", self._ref)
        if self._tip and self._trailer not in repository.text("cat-file", "commit", self._tip).splitlines():
            raise Usage(f"The branch {name} exists, and its last commit is not this session's. Choose another name.")
        if f"branch {self._ref}" in repository.text("worktree", "list", "--porcelain").splitlines():
            raise Usage(f"The branch {name} is checked out. Choose another name, or leave out --branch.")
        has_identity = repository.maybe("var", "GIT_COMMITTER_IDENT") and repository.maybe("var", "GIT_AUTHOR_IDENT")
        self._git: Git = repository if has_identity else repository.using(**AS_CORRAL)
        self._subject = one_line(session.record["title"] or "", 72) or f"Apply session {session.short_id}"

    def commit(self, changes: Changes, start: str | None) -> str:
        """On top of `start`, the commit that the agent worked from, if this repository has it."""
        known = start and start.isalnum() and self._git.maybe("rev-parse", "--verify", "--quiet", f"{start}^{{commit}}")
        start = known or Head.of(self._git).commit
        before, after = changes.trees(self._git, start)
        if self._tip and self._tree(self._tip) == after:
            return self._tip
        if self._tip:
            is_behind = start and self._git.maybe("merge-base", "--is-ancestor", start, self._tip) is None
            parents = [self._tip, start if is_behind else None]
        elif any(change.old for change in changes.files) and before != (start and self._tree(start)):
            parents = [self._add(before, "Uncommitted edits that the agent started from", [start])]
        else:
            parents = [start]
        commit = self._add(after, self._subject, parents)
        self._git("update-ref", "-m", "corral apply", self._ref, commit, self._tip or "")
        return commit

    def _tree(self, commit: str) -> str:
        return self._git.text("rev-parse", f"{commit}^{{tree}}")

    def _add(self, tree: str, subject: str, parents: list[str | None]) -> str:
        options = (word for parent in parents if parent for word in ("-p", parent))
        return self._git.text("commit-tree", *options, "-m", subject, "-m", self._trailer, tree)
